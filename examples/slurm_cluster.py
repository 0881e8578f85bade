"""Run a study on Slurm: start Dask workers as batch jobs, run the command against them, and cancel them.

    python examples/slurm_cluster.py --queue gpu --jobs 4 -- --profile breast-er --data /proj/study --out /proj/out

Run it on a node that the compute nodes can reach, from an environment with the "cluster" extra that lies on the
shared file system. --print shows the job script and submits nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security


def temporary_tls(folder: Path) -> tuple[Security, dict[str, str]]:
    """Return a certificate made for this run alone, and the environment that makes the command use it."""
    made = Security.temporary()
    certificate, key = folder / "cert.pem", folder / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    files = {f"tls_{role}_cert": str(certificate) for role in ("scheduler", "worker", "client")}
    files |= {f"tls_{role}_key": str(key) for role in ("scheduler", "worker", "client")}
    environment = {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": str(certificate),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": str(key),
    }
    return Security(require_encryption=True, tls_ca_file=str(certificate), **files), environment


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--queue", required=True, help="the Slurm partition")
    parser.add_argument("--account")
    parser.add_argument("--jobs", type=int, default=2, help="batch jobs, each with one worker")
    parser.add_argument("--gpus", type=int, default=1, help="GPUs a job")
    parser.add_argument("--cores", type=int, default=16, help="cores a job, and so slides read at once")
    parser.add_argument("--memory", default="64GB")
    parser.add_argument("--walltime", default="12:00:00")
    parser.add_argument("--host", help="the address of this node on the cluster's network")
    parser.add_argument("--print", action="store_true", help="show the job script and stop")
    parser.add_argument("arguments", nargs="*", help="after --, the arguments of validator")
    options = parser.parse_args()

    # In the working directory, which the compute nodes must see; only this user can open the folder.
    with tempfile.TemporaryDirectory(prefix=".dask-tls-", dir=Path.cwd()) as folder:
        security, environment = temporary_tls(Path(folder))
        with SLURMCluster(
            job_name="validator",
            queue=options.queue,
            account=options.account,
            cores=options.cores,
            processes=1,  # one copy of the weights, shared by all the job's threads
            memory=options.memory,
            walltime=options.walltime,
            job_extra_directives=[f"--gres=gpu:{options.gpus}"] if options.gpus else [],
            worker_extra_args=["--no-dashboard"],
            protocol="tls://",
            security=security,
            # Dask's status pages have no password, so they stay on this node.
            scheduler_options={"host": options.host, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster:
            if options.print:
                print(cluster.job_script())
                return 0
            cluster.scale(jobs=options.jobs)
            command = [Path(sys.executable).with_name("validator"), *options.arguments]
            return subprocess.call([*command, "--scheduler", cluster.scheduler_address], env=os.environ | environment)


if __name__ == "__main__":
    sys.exit(main())
