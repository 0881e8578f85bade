"""Cut the lock files into the parts that the image installs in separate layers: split_lock.py CHECKOUT FOLDER"""

import re
import sys
from pathlib import Path

TORCH = r"torch|torchvision|triton|nvidia-[\w-]+|cuda-[\w-]+"
BUILD = r"hatchling|packaging|pathspec|pluggy|tomlkit|trove-classifiers"


def requirements(lock: Path) -> list[str]:
    """Return each requirement on one line, with its marker and hashes."""
    lines = lock.read_text().replace("\\\n", " ").splitlines()
    return [line for line in lines if line[:1].isalnum()]


def parts(checkout: Path) -> dict[str, list[str]]:
    run_time = requirements(checkout / "requirements.lock")
    torch = [line for line in run_time if re.match(f"({TORCH})==", line)]
    return {
        "torch.txt": torch,
        "torch-release.txt": [line.split()[0] for line in torch if line.startswith("torch")],
        "others.txt": [line for line in run_time if line not in torch],
        "build.txt": [
            line for line in requirements(checkout / "requirements-dev.lock") if re.match(f"({BUILD})==", line)
        ],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    for name, lines in parts(Path(sys.argv[1])).items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
