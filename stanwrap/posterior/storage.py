"""A fit as one NetCDF file, format 1.

    /               the attribute `stanwrap_format`
    /posterior ...  the groups of `to_arviz`, but for the log-likelihood, which is recomputed
    /stanwrap       `record` (JSON: the Model and the rest of the Posterior), `table` (JSON lines),
                    and `hidden`, the draws of the unknowns that /posterior does not show

The file ends with the SHA-256 of all that comes before, which NetCDF readers ignore. It is checked
first, so the HDF5 library is never asked to read damaged data.
"""

import hashlib
import json
import sys
from contextlib import nullcontext
from dataclasses import asdict, fields, is_dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import h5py
import numpy as np
import xarray as xr
from pydantic import TypeAdapter

from stanwrap.errors import DataError
from stanwrap.files import checked_target, write_bytes
from stanwrap.inference.posterior import Posterior, Quadratic
from stanwrap.model.model import Model
from stanwrap.posterior.arviz_export import data_tree
from stanwrap.posterior.quantities import quantities
from stanwrap.posterior.table_json import dump_table, load_table

FORMAT = 1

_FORMAT_ATTRIBUTE = "stanwrap_format"
_HDF5_START = b"\x89HDF\r\n\x1a\n"
_MODEL_APART = ("table",)
_POSTERIOR_APART = ("model", "values", "sampler", "quadratic")


def save(posterior: Posterior, path: str | PathLike[str]) -> None:
    checked_target(path)
    compressed = {"/stanwrap": {"table": {"zlib": True, "complevel": 1}}}
    tree = _tree(posterior)
    # With a Dask client open, xarray would ask the cluster to lock a file that is only in memory.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        content = tree.to_netcdf(engine="h5netcdf", encoding=compressed)
    write_bytes(b"".join([content, _checksum(content)]), path)


def load(path: str | PathLike[str]) -> Posterior:
    content = _checked_content(path)
    try:
        with xr.open_datatree(BytesIO(content), engine="h5netcdf") as tree:
            return _posterior(tree)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"'{path}' is not laid out as a saved fit should be ({str(error)[:200]}). "
            "Fit the model and save it again."
        ) from error


def _path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise DataError(f'A saved fit needs a path, such as "fit.nc", not a {type(path).__name__}.')
    return Path(path).expanduser()


def _checksum(content: bytes | memoryview) -> bytes:
    return f"\nsha256 {hashlib.sha256(content).hexdigest()}\n".encode()


def _checked_content(path: str | PathLike[str]) -> bytes:
    foreign = DataError(
        f"'{path}' is not a fit that stanwrap saved, or its start is damaged. "
        "sw.load opens the files that fit.save writes; for data, use sw.read_data."
    )
    try:
        with open(_path(path), "rb") as file:
            if file.read(len(_HDF5_START)) != _HDF5_START:
                raise foreign
            file.seek(0)
            content = file.read()
    except OSError as error:
        raise DataError(f"Cannot open '{path}': {error.strerror or error}.") from error
    end = len(content) - len(_checksum(b""))
    is_intact = content[end:] == _checksum(memoryview(content)[:end])
    try:
        with h5py.File(BytesIO(content)) as file:
            if _FORMAT_ATTRIBUTE not in file.attrs:
                raise foreign
            version = int(np.ravel(file.attrs[_FORMAT_ATTRIBUTE])[0])
    except (OSError, RuntimeError, KeyError, ValueError, OverflowError):
        version, is_intact = FORMAT, False
    if version > FORMAT:
        raise DataError(
            f"'{path}' was saved by a newer stanwrap, in format {version}, and this one reads "
            f"format {FORMAT}. Upgrade stanwrap to open it."
        )
    if not is_intact:
        raise DataError(
            f"'{path}' is damaged: it was cut short or changed after it was saved. "
            "Use another copy, or fit the model again."
        )
    return content


def _tree(posterior: Posterior) -> xr.DataTree:
    model, values = posterior.model, posterior.values
    tree = data_tree(posterior, pointwise=False)
    shown = (quantity.name for quantity in quantities(model, values))
    variables = dict(zip(shown, tree["posterior"].data_vars, strict=True))
    record = {
        "model": _dump_fields(model, _MODEL_APART),
        "posterior": _dump_fields(posterior, _POSTERIOR_APART),
        "sampler": posterior.sampler,
        "quadratic": posterior.quadratic,
        "variables": variables,
        # Sums round by the order in memory, and a loaded fit gives the very same numbers.
        "order": "F" if values.strides[0] < values.strides[1] else "C",
    }
    hidden = model.columns(name for name in model.factors if name not in variables)
    tree["stanwrap"] = xr.Dataset(
        {
            "record": ("record_byte", np.frombuffer(_json(record), np.uint8)),
            "table": ("table_byte", np.frombuffer(dump_table(model.table), np.uint8)),
            "hidden": (("sample", "unknown"), values[:, hidden]),
        }
    )
    tree.attrs = {_FORMAT_ATTRIBUTE: FORMAT}
    return tree


def _posterior(tree: xr.DataTree) -> Posterior:
    own = tree["stanwrap"]
    record = json.loads(own["record"].to_numpy().tobytes())
    table = load_table(own["table"].to_numpy().tobytes())
    model = Model(table=table, **_load_fields(Model, record["model"]))
    hidden, variables = own["hidden"].to_numpy(), record["variables"]
    values = np.empty((len(hidden), len(model.labels)), order=record["order"])
    values[:, model.columns(name for name in model.factors if name not in variables)] = hidden
    for name in model.factors.keys() & variables.keys():
        draws = tree["posterior"].data_vars[variables[name]].to_numpy()
        values[:, model.slices[name]] = draws.reshape(len(values), -1)
    if quadratic := record["quadratic"]:
        arrays = {name: np.array(own) for name, own in quadratic.items() if isinstance(own, list)}
        quadratic = Quadratic(**quadratic | arrays)
    return Posterior(
        model=model,
        values=values,
        sampler={name: np.array(column) for name, column in record["sampler"].items()},
        quadratic=quadratic,
        **_load_fields(Posterior, record["posterior"]),
    )


def _json(record: dict[str, Any]) -> bytes:
    """Python's JSON tells 1, 1.0, true and "1" apart, and writes an open bound as Infinity."""

    def plain(value: Any) -> Any:
        return asdict(value) if is_dataclass(type(value)) else value.tolist()

    return json.dumps(record, default=plain).encode()


def _dump_fields(record: Model | Posterior, apart: tuple[str, ...]) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in fields(record) if f.name not in apart}


def _load_fields(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    types = get_type_hints(kind)
    return {name: TypeAdapter(types[name]).validate_python(own) for name, own in stored.items()}
