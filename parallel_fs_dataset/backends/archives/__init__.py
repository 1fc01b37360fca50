"""Tar and zip members as byte ranges of another storage's files.

Listing an archive:
    naming       which files are archives
    source       its bytes, from a descriptor or by ranged reads
    formats      which format one is in
    tar, zip     its members, as packed columns (``members``); zip_names decodes a zip's names
    compression  a compressed tar as a stream
    tree         the members as folders, as unpacking would leave them
    limits       what an archive may not exceed

Reading a member:
    extract      which bytes to fetch, and how to check and inflate them
    unpacking    ranges of a compressed tar, or of a file on a storage that serves none

storage is the ``zip://`` and ``tar://`` URLs.
"""
