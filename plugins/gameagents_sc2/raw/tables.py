"""What the protocol's raw interface shows and takes, as tables that compiled code can read."""

import numpy as np

UNIT_ROW = np.dtype(
    [
        # 0 for a row without a unit. A unit keeps its row, and a row that is used again gets another serial.
        ("serial", "i4"),
        # The protocol's list is in the order of these.
        ("rank", "i4"),
        ("type_id", "i2"),
        ("owner", "i2"),
        # In single precision, as the protocol carries them. `cooldown` is in loops, and of own units only.
        *((name, "f4") for name in ("x", "y", "health", "max_health", "shield", "energy", "cooldown")),
    ]
)
ORDER_ROW = np.dtype(
    [
        # A row of the unit table, or NOBODY for no order. `ability` is an index into `ABILITIES`.
        *((name, "i2") for name in ("unit", "ability", "target")),
        *((name, "f4") for name in ("x", "y")),
    ],
    align=True,
)
