"""pandas' tables, indexes, arrays and scalars, built through its validating constructors."""

from functools import cache
from importlib import import_module
from math import nan
from typing import Any

from lgkit.checkpoint._codec._kind import Kind, expect
from lgkit.checkpoint._codec._standard import known_zone, zone_named


@cache
def _pd() -> Any:
    return import_module("pandas")


def _values(labelled: Any) -> Any:
    """Return the NumPy or extension array behind a Series or an Index."""
    extended = isinstance(labelled.dtype, _pd().api.extensions.ExtensionDtype)
    return labelled.array if extended else labelled.to_numpy()


def _vector(part: Any) -> Any:
    """Check a stored column: given anything else, pandas would broadcast or expand it."""
    if not isinstance(part, _pd().api.extensions.ExtensionArray):
        expect(part, import_module("numpy").ndarray)
    if part.ndim != 1 or part.dtype.kind == "V":
        raise ValueError("a column is not a plain one-dimensional array")
    return part


def _axis(part: Any, length: int | None = None) -> Any:
    if not isinstance(part, _pd().Index):
        expect(part, _pd().Index)
    if length is not None and len(part) != length:
        raise ValueError("an index does not match the length of its data")
    return part


def _plain_index(values: Any, name: Any = None) -> Any:
    return _pd().Index(_vector(values), dtype=values.dtype, name=name, tupleize_cols=False)


def _series(values: Any, index: Any = None, name: Any = None) -> Any:
    index = None if index is None else _axis(index, len(_vector(values)))
    return _pd().Series(_vector(values), index, values.dtype, name, copy=False)


def _extras(table: Any) -> tuple[Any, ...]:
    return table.attrs, table.flags.allows_duplicate_labels


def _with_extras(table: Any, attrs: dict[Any, Any], duplicates: bool) -> Any:
    table.attrs = expect(attrs, dict)
    table.flags.allows_duplicate_labels = expect(duplicates, bool)
    return table


def _split_frame(frame: Any) -> tuple[Any, ...]:
    columns = (_values(column) for _, column in frame.items())
    return *_extras(frame), frame.index, frame.columns, *columns


def _frame(attrs: Any, duplicates: bool, index: Any, labels: Any, *columns: Any) -> Any:
    pd = _pd()
    if any(len(_vector(column)) != len(_axis(index)) for column in columns):
        raise ValueError("a DataFrame's columns do not match its index")
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(_axis(index))))
    frame.index = index
    frame.columns = _axis(labels, len(columns))
    return _with_extras(frame, attrs, duplicates)


def _split_index(index: Any) -> tuple[Any, ...]:
    pd = _pd()
    frequency = None
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        try:
            if pd.tseries.frequencies.to_offset(index.freqstr) == index.freq:
                frequency = index.freqstr
        except ValueError:
            pass  # An offset with no name, such as DateOffset(months=2).
    return _values(index), index.name, frequency


def _index(values: Any, name: Any, frequency: str | None) -> Any:
    index = _plain_index(values, name)
    return index if frequency is None else type(index)(index, freq=expect(frequency, str))


def _range_index(span: range, name: Any) -> Any:
    len(expect(span, range))  # Raises for a range that no index can have.
    return _pd().RangeIndex.from_range(span, name=name)


def _split_labels(index: Any) -> Any:
    """Add a byte for each label of a range that pandas expands, so a huge one cannot be claimed."""
    return (index, bytes(len(index))) if type(index) is _pd().RangeIndex else index


def _labels(part: Any) -> Any:
    index, padding = part if type(part) is tuple else (part, b"")
    expanded = type(index) is _pd().RangeIndex
    return _axis(index, len(expect(padding, bytes)) if expanded else None)


def _split_multi_index(index: Any) -> tuple[Any, ...]:
    return list(map(_split_labels, index.levels)), list(index.names), *map(_bare, index.codes)


def _bare(array: Any) -> Any:
    return import_module("numpy").asarray(array)


def _multi_index(levels: list[Any], names: list[Any], *codes: Any) -> Any:
    levels = list(map(_labels, expect(levels, list)))
    return _pd().MultiIndex(levels, list(map(_vector, codes)), names=expect(names, list))


def _categorical(categories: Any, codes: Any, ordered: bool) -> Any:
    dtype = _pd().CategoricalDtype(_labels(categories), expect(ordered, bool))
    return _pd().Categorical.from_codes(_vector(codes), dtype=dtype)


def _split_masked(array: Any) -> tuple[Any, ...]:
    dtype = array.dtype.numpy_dtype
    return array.to_numpy(dtype, na_value=dtype.type(0)), array.isna()


def _masked(values: Any, missing: Any) -> Any:
    arrays = _pd().arrays
    by_kind = {"b": arrays.BooleanArray, "f": arrays.FloatingArray}
    cls = by_kind.get(_vector(values).dtype.kind, arrays.IntegerArray)
    return cls(values, _vector(missing))


def _split_strings(array: Any) -> tuple[Any, ...]:
    texts = array.to_numpy(object, na_value=None).tolist()
    return array.dtype.storage, array.dtype.na_value is _pd().NA, texts


def _strings(storage: str, uses_na: bool, texts: list[Any]) -> Any:
    pd = _pd()
    if not {str, type(None)}.issuperset(map(type, expect(texts, list))):
        raise ValueError("a column of text holds something else")
    options = {} if expect(uses_na, bool) else {"na_value": nan}
    try:
        dtype = pd.StringDtype(expect(storage, str), **options)
    except ImportError:  # Written where pyarrow is installed; the same text serves without it.
        dtype = pd.StringDtype("python", **options)
    except TypeError:  # It is the text column of pandas 3, which pandas 2.2 keeps as objects.
        return import_module("numpy").array([nan if t is None else t for t in texts], object)
    return pd.array(texts, dtype)


def _in_zone(naive: Any, zone: Any) -> Any:
    found = zone_named(zone) if type(zone) is str else known_zone(zone)
    return naive if found is None else naive.tz_localize("UTC").tz_convert(zone)


def _zone_of(moments: Any) -> Any:
    """Where pandas 2 has looked a name up in pytz, keep the name, which any pandas can look up."""
    zone = moments.tz
    return (type(zone).__module__.startswith("pytz") and zone.zone) or zone


def _numpy_scalar(part: Any, name: str) -> Any:
    return expect(part, getattr(import_module("numpy"), name))


def _split_moments(array: Any) -> tuple[Any, ...]:
    return (array if array.tz is None else array.tz_convert(None)).to_numpy(), _zone_of(array)


def _periods(ordinals: Any, dtype: str) -> Any:
    return _pd().arrays.PeriodArray(_vector(ordinals), dtype=_pd().PeriodDtype(expect(dtype, str)))


def _names(names: str) -> str:
    return " ".join(f"pandas.{name}" for name in names.split())


KINDS = (
    Kind(44, _names("DataFrame"), _split_frame, _frame),
    Kind(
        45,
        _names("Series"),
        lambda series: (*_extras(series), _values(series), series.index, series.name),
        lambda attrs, duplicates, *parts: _with_extras(_series(*parts), attrs, duplicates),
    ),
    Kind(
        46,
        _names("Index DatetimeIndex TimedeltaIndex PeriodIndex CategoricalIndex IntervalIndex"),
        _split_index,
        _index,
    ),
    Kind(
        47,
        _names("RangeIndex"),
        lambda index: (range(index.start, index.stop, index.step), index.name),
        _range_index,
    ),
    Kind(48, _names("MultiIndex"), _split_multi_index, _multi_index),
    Kind(
        49,
        _names("Categorical"),
        lambda array: (_split_labels(array.categories), array.codes, bool(array.ordered)),
        _categorical,
    ),
    Kind(50, _names("IntegerArray FloatingArray BooleanArray"), _split_masked, _masked),
    Kind(51, _names("StringArray ArrowStringArray"), _split_strings, _strings),
    Kind(
        52,
        _names("DatetimeArray"),
        _split_moments,
        lambda utc, zone: _in_zone(_pd().DatetimeIndex(_vector(utc)), zone).array,
    ),
    Kind(53, _names("PeriodArray"), lambda array: (array.asi8, str(array.dtype)), _periods),
    Kind(
        54,
        _names("IntervalArray"),
        lambda array: (_values(array.left), _values(array.right), array.closed),
        lambda left, right, closed: _pd().arrays.IntervalArray.from_arrays(
            _vector(left), _vector(right), expect(closed, str)
        ),
    ),
    Kind(
        55,
        _names("Timestamp"),
        lambda moment: (moment.asm8, _zone_of(moment)),
        lambda utc, zone: _in_zone(_pd().Timestamp(_numpy_scalar(utc, "datetime64")), zone),
    ),
    Kind(
        56,
        _names("Timedelta"),
        lambda span: (span.asm8,),
        lambda span: _pd().Timedelta(_numpy_scalar(span, "timedelta64")),
    ),
    Kind(
        57,
        _names("Period"),
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, unit: _pd().Period(ordinal=expect(ordinal, int), freq=expect(unit, str)),
    ),
    Kind(
        58,
        _names("Interval"),
        lambda span: (span.left, span.right, span.closed),
        lambda left, right, closed: _pd().Interval(left, right, expect(closed, str)),
    ),
    Kind(59, _names("NAType"), lambda _: (), lambda: _pd().NA),
    Kind(60, _names("NaTType"), lambda _: (), lambda: _pd().NaT),
)
