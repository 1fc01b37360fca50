"""DAOS containers, through libdfs or through pydaos.

address   daos://POOL/CONT/PATH            backend   settings; connects once in each process
driver    what the two drivers share       files     a seekable file
library   libdfs's calls, and forks        objects   its handles
tree      paths and links on top of them   libdfs    the default driver
shim      finds pydaos's C extension       pydaos    the driver on that
dropped   when handles are released        writing   for ``pfsd generate``
"""

from .storage import storage_for_url

__all__ = ["storage_for_url"]
