"""A PEP 517 backend that generated projects carry, so that building them downloads nothing."""

import json
import os
import subprocess
import sysconfig
import zipfile


def write_wheel(folder, name, version, files, requires=(), tag="py3-none-any", headers=()):
    stem = "{}-{}".format(name.replace("-", "_"), version)
    lines = ["Metadata-Version: 2.1", "Name: " + name, "Version: " + version, *headers]
    lines += ["Requires-Dist: " + requirement for requirement in requires]
    files = dict(files)
    files[stem + ".dist-info/METADATA"] = "\n".join(lines) + "\n"
    files[stem + ".dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    record = stem + ".dist-info/RECORD"
    files[record] = "".join(path + ",,\n" for path in [*files, record])
    file = f"{stem}-{tag}.whl"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return file


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with open("project.json") as file:
        project = json.load(file)
    name, files = project["name"], {}
    if os.path.exists("before.py"):
        with open("before.py") as file:
            exec(file.read())
    if os.path.exists(name + ".c"):
        include = "-I" + sysconfig.get_paths()["include"]
        subprocess.check_call(["cc", "-shared", "-fPIC", include, name + ".c", "-o", name + ".so"])
    for path in os.listdir("."):
        if path.startswith(name) and path.endswith((".py", ".so")):
            with open(path, "rb") as file:
                files[path] = file.read()
    return write_wheel(
        wheel_directory, name, project["version"], files, project.get("requires", ())
    )


build_editable = build_wheel
