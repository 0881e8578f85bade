"""The processor time of `validator status` on a long history.

    python -m benchmarks.status OUT [--records 2000]

OUT is a real output folder with a validation and a control record. Its records are copied, as hard links, until there
are that many: one in twenty is a validation, spread over ten versions, and the others are control records.
"""

import argparse
import hashlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from validator.register.chain import Chain
from validator.register.store import Register


def multiply(out, count):
    register, chain = Register.open(out), Chain(out)
    report, control = register.of_kind("report")[0], register.of_kind("qc")[0]
    for number in range(count - len([entry for entry in register.entries if not entry.approval])):
        entry, record_id = control if number % 20 else report, f"copy-{number}"
        source = register.folder(entry)
        folder = shutil.copytree(source, source.with_name(record_id), copy_function=os.link)
        (folder / "number").write_text(record_id)
        sums = (source / "SHA256SUMS").read_bytes() + f"{sha256(record_id.encode())}  number\n".encode()
        (folder / "SHA256SUMS").unlink()
        (folder / "SHA256SUMS").write_bytes(sums)
        named = {"product": "Generated", "name": "Generated", "version": str(number // 200)}
        own = {"record_id": record_id, "models": (entry.models[0].model_copy(update=named),)}
        chain.append(entry.model_copy(update={**own, "seal": sha256(sums)}))
        for approval in register.approvals(entry):
            signed = folder / approval.approval.file
            content = signed.read_bytes() + record_id.encode()
            signed.unlink()
            signed.write_bytes(content)
            chain.append(approval.model_copy(update={**own, "seal": sha256(content)}))
    chain.write()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--records", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = shutil.copytree(options.out, Path(scratch, "out"), ignore=shutil.ignore_patterns("laboratory.yaml"))
        multiply(out, options.records)
        size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
        command = [sys.executable, "-c", "from validator.cli.app import main; main()", "status", "--out", out]
        for _ in range(3):
            before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - started
            used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"{options.records:,} records, {size / 1e6:.0f} MB: {used:.2f} s of processor, {wall:.2f} s in all")


if __name__ == "__main__":
    main()
