"""Arrays as JSON, with the fields of a Tensor."""

import base64
import hashlib
import os
import zlib
from pathlib import Path
from typing import Any

MAX_INLINE_BYTES = 64 << 10


def digest_of(data: bytes) -> str:
    """The name of an array's or a module's bytes, in a run's folder and in a capture."""
    return hashlib.sha256(data).hexdigest()[:24]


def pack(array: Any, shards: Any = (), folder: Path | None = None) -> dict[str, Any]:
    """Given a folder, a large array's bytes go to a file of this process's own there."""
    import numpy as np

    values = np.asarray(array)
    data = values.tobytes()
    digest = digest_of(data)
    tensor = {"dtype": values.dtype.name, "shape": values.shape, "shards": shards, "digest": digest}
    if folder is None or len(data) <= MAX_INLINE_BYTES:
        return tensor | {"data": base64.b64encode(zlib.compress(data, 1)).decode()}
    if not (file := folder / f"{digest}-{os.getpid()}").exists():
        file.write_bytes(data)
    return tensor | {"file": str(file)}


def dtype_named(name: str) -> Any:
    import ml_dtypes
    import numpy as np

    return np.dtype(getattr(ml_dtypes, name, name))


def unpack(tensor: dict[str, Any]) -> Any:
    import numpy as np

    if tensor.get("file"):
        data = Path(tensor["file"]).read_bytes()
    else:
        data = zlib.decompress(base64.b64decode(tensor["data"]))
    return np.frombuffer(data, dtype_named(tensor["dtype"])).reshape(tensor["shape"])
