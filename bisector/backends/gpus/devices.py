"""These records describe a GPU, and these tables hold each vendor's names for things."""

from dataclasses import dataclass

VENDORS = {"cuda": "NVIDIA", "rocm": "AMD"}
# Under /dev. Computing needs one open, but so does asking whether there is a GPU. dxg is WSL's.
DEVICE_FILES = {"cuda": ("nvidia-uvm", "dxg"), "rocm": ("kfd", "dxg")}


@dataclass(frozen=True)
class Device:
    accelerator: str
    index: int
    name: str
    driver: str
    id: str  # NVIDIA's UUID, or AMD's render node
    parent: str = ""  # of a MIG instance, the whole GPU's UUID
    uuid: str = ""  # AMD's, if the GPU has one
    architecture: str = ""  # AMD's, such as gfx90a
    integrated: bool = False

    @property
    def gpu_id(self) -> str:
        return self.parent or self.id


@dataclass(frozen=True)
class Survey:
    devices: tuple[Device, ...]
    trouble: str = ""  # why there are none
    is_broken: bool = False  # there seems to be a GPU, but its driver does not work
