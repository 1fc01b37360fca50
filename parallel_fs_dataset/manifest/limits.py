"""What a manifest may hold. The limits keep a small hostile file from costing much."""

LINE_BYTES = 1 << 20
TOTAL_BYTES = 4 << 30  # after decompression
COLUMNS = 1 << 14  # as many as a spreadsheet has

# Real lists shrink to a 10th or a 50th; gzip's worst case is a 1000th.
EXPANSION = 250
EXPANSION_FROM = 16 << 20

# Rows that lack most columns are filled out, so few bytes can make many cells.
CELLS_PER_BYTE = 4
CELLS_FROM = 1 << 22


def most_unpacked(packed_size: int) -> int:
    return min(TOTAL_BYTES, max(EXPANSION_FROM, EXPANSION * packed_size))


def most_cells(size: int) -> int:
    return max(CELLS_FROM, CELLS_PER_BYTE * size)
