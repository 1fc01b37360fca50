import re
import sys
import sysconfig
from glob import glob
from pathlib import Path

from setuptools import Extension, find_packages, setup

HERE = Path(__file__).parent
SCANNER = "parallel_fs_dataset/scanner"
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Pythons have none


def read(path: str) -> str:
    return (HERE / path).read_text(encoding="utf-8")


# Optional: where it does not compile, the package uses the scanner's Python twin.
scanner = Extension(
    "parallel_fs_dataset.scanner._native",
    sources=sorted(glob(SCANNER + "/*.c")),
    depends=glob(SCANNER + "/*.h"),
    extra_compile_args=["-std=gnu11", "-O2", "-fvisibility=hidden"],
    py_limited_api=HAS_STABLE_ABI,
    optional=True,
)

setup(
    name="parallel_fs_dataset",
    version=re.findall(r'__version__ = "(.+)"', read("parallel_fs_dataset/version.py"))[0],
    description="Turn a folder, a bucket or a DAOS container into a PyTorch dataset, fast",
    long_description=read("README.rst"),
    long_description_content_type="text/x-rst",
    license="MIT",
    python_requires=">=3.6.2",
    packages=find_packages(include=["parallel_fs_dataset*"]),
    package_data={"parallel_fs_dataset": ["py.typed"]},
    ext_modules=[scanner] if sys.platform == "linux" else [],
    options={"bdist_wheel": {"py_limited_api": "cp36"}} if HAS_STABLE_ABI else {},
    install_requires=[
        "numpy>=1.19.5",
        "fsspec>=2022.1.0",
        "tqdm>=4.62",
        "charset-normalizer>=2.0.12",
    ],
    extras_require={
        "torch": ["torch>=1.10"],
        "image": ["Pillow"],
        "pandas": ["pandas"],
        "parquet": ["pyarrow"],
        "mpi": ["mpi4py>=3.1"],
        "s3": ["s3fs>=2022.1.0"],
        "gcs": ["gcsfs>=2022.1.0"],
        "azure": ["adlfs>=2024.7.0"],  # needs Python 3.8
        "hf": ["huggingface_hub>=0.20"],  # needs Python 3.8
        "http": ["aiohttp", "requests"],
        "sftp": ["paramiko"],
        "smb": ["smbprotocol"],
        "zstd": ["zstandard"],
        "lz4": ["lz4"],
        "snappy": ["python-snappy"],
        "docs": ["sphinx>=7.1", "furo"],
        "dev": [
            "pytest",
            "pytest-timeout",
            "pytest-xdist",
            "hypothesis",
            "docutils",
            "ipykernel",
            "Pillow",
            "pandas",
            "pyarrow",
            "s3fs>=2022.1.0",
            "paramiko",
            "pyftpdlib",
            "requests",
            "zstandard",
        ],
    },
    entry_points={"console_scripts": ["pfsd = parallel_fs_dataset.cli:main"]},
    classifiers=[
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3",
        "Programming Language :: Python :: Free Threading :: 2 - Beta",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Topic :: System :: Filesystems",
        "Typing :: Typed",
    ],
    zip_safe=False,
)
