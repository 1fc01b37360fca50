"""The parts that ``saving`` and ``loading`` are made of. docs/index-format.rst has the format.

frame       the bytes around the content: magic, version, header and checksum
checks      what the content must satisfy, whatever its checksum says
trimming    cuts a small sub-index's table down before it is saved
copies      one copy in memory for all the processes of a node
"""
