"""Installs the files of conda's explicit list into a folder, with no conda.

    uv run --no-project --with py-rattler conda_program.py conda.txt FOLDER

`conda create --prefix FOLDER --file conda.txt` does the same.
"""

import asyncio
import os
import sys

import rattler


async def install(listing: str, folder: str) -> None:
    with open(listing) as file:
        urls = [line.strip() for line in file if "://" in line and not line.startswith("#")]
    specs = [rattler.MatchSpec.from_url(url) for url in urls]
    client = rattler.Client.default_client()
    found = await rattler.Gateway(client=client).query([], [], specs, recursive=False)
    records = [record for group in found for record in group]
    await rattler.install(records, folder, execute_link_scripts=True, client=client)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
