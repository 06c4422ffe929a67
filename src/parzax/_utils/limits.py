"""Sizes past which parzax refuses at once, rather than run out of time or memory."""

ROWS = 20_000_000
FEATURES = 20_000
VALUES = 500_000_000  # rows times features, and rows times classes
CLASSES = 1_000
GRID_CELLS = 2**26
TEXT_BYTES = 250_000_000  # of the distinct texts of one column


def check_table(rows: int, features: int) -> None:
    sizes = {
        "rows": (rows, ROWS),
        "features": (features, FEATURES),
        "values": (rows * features, VALUES),
    }
    for name, (size, limit) in sizes.items():
        if size > limit:
            raise ValueError(f"there are {size:,} {name}, and the limit is {limit:,}")


def check_text(column_name: str, byte_count: int) -> None:
    if byte_count > TEXT_BYTES:
        raise ValueError(
            f"column {column_name!r} has {byte_count:,} bytes of text, and the limit is "
            f"{TEXT_BYTES:,}: `drop` it, or use fewer rows"
        )
