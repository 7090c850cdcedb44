"""Everything that needs a GPU: the CUDA tests, then the paper's architectures beside a PGD sweep.

    python benchmarks/gpu.py WORK_FOLDER

It needs no data. Run it from the repository's root.
"""

import subprocess
import sys

import large
import speed
import torch

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU here.")
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], check=False)
    speed.main([".", sys.argv[1], *large.BUILDERS, "--device", "cuda", "--samples", "128", "--steps", "2"])
    sys.exit(tests.returncode)
