"""Typed columns, from Parquet or a frame, in the few forms that the rest of hpcnn knows."""

import uuid

import pyarrow as pa


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.LargeStringArray | pa.StringViewArray):
        return column.cast(pa.string())
    if isinstance(column, pa.HalfFloatArray):
        return column.cast(pa.float32())
    if isinstance(column, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(column.indices, plain(column.dictionary))
    return _without_extension(column) if isinstance(column, pa.ExtensionArray) else column


def _without_extension(column: pa.ExtensionArray) -> pa.Array:
    name, storage = column.type.extension_name, column.storage
    if name == "arrow.uuid":
        texts = [each and str(uuid.UUID(bytes=each)) for each in storage.to_pylist()]
        return pa.array(texts, pa.string())
    if name == "pandas.period":  # a period is known by its start
        return pa.array(column.to_pandas().dt.start_time, from_pandas=True)
    if name == "pandas.interval":
        return pa.array(
            column.to_pandas().astype(str).where(column.is_valid().to_pandas()), pa.string()
        )
    return plain(storage)
