"""The routes file's format: the names that clients ask for, and the models that answer to them."""

from dataclasses import dataclass

import msgspec

from tokenbus_frontend.edge.followed_file import BadFileError, toml_document

_HEAVIEST = 10**9


@dataclass(frozen=True, slots=True)
class ModelRoute:
    name: str
    # By served name. All are above zero.
    weights: dict[str, float]
    fallbacks: tuple[str, ...] = ()

    @property
    def targets(self) -> tuple[str, ...]:
        return (*self.weights, *self.fallbacks)


class RouteTable:
    def __init__(self, routes: list[ModelRoute]) -> None:
        self.exact = {route.name: route for route in routes if not route.name.endswith("*")}
        self.targets = {name for route in routes for name in route.targets}
        patterns = [(route.name[:-1], route) for route in routes if route.name.endswith("*")]
        self._patterns = sorted(patterns, key=lambda pattern: -len(pattern[0]))

    def match(self, name: str) -> ModelRoute | None:
        """The longest pattern that fits."""
        return next((route for start, route in self._patterns if name.startswith(start)), None)


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    models: dict[str, object]
    fallbacks: list[str] = []


def parse_routes(content: bytes) -> RouteTable:
    document = toml_document(content)
    entries = document.pop("routes", {})
    if document or not isinstance(entries, dict):
        stray = next(iter(document), "routes")
        raise BadFileError(f'{stray!r} is out of place: the file holds only tables named [routes."NAME"]')
    routes = []
    for name, entry in entries.items():
        try:
            routes.append(_parse_entry(name, entry))
        except BadFileError as error:
            raise BadFileError(f"route {name!r}: {error}") from None
    table = RouteTable(routes)
    for route in routes:
        for name in route.targets:
            if name in table.exact and name not in table.exact[name].targets:
                raise BadFileError(f"route {route.name!r}: {name!r} is an alias; name a served model instead")
    return table


def _parse_entry(name: str, given: object) -> ModelRoute:
    _check_name(name)
    if "*" in name[:-1]:
        raise BadFileError("`*` may only end a name")
    try:
        entry = msgspec.convert(given, _Entry)
    except msgspec.ValidationError as error:
        shape = 'models = { "NAME" = 1 }, and perhaps fallbacks = ["NAME"]'
        raise BadFileError(f"{error}. A route has {shape}. A name with a dot needs quotes") from None
    for model in (*entry.models, *entry.fallbacks):
        _check_name(model)
    weights = {model: weight for model, value in entry.models.items() if (weight := _weight(model, value))}
    if not weights:
        raise BadFileError("`models` needs a model with a weight above 0")
    return ModelRoute(name, weights, tuple(entry.fallbacks))


def _check_name(name: str) -> None:
    if not name or name != name.strip() or not name.isprintable():
        raise BadFileError(f"the name {name!r} is blank, or has outer spaces or an invisible character")


def _weight(model: str, value: object) -> float:
    if isinstance(value, dict):
        raise BadFileError(f'a name with a dot needs quotes, as in "{model}.{next(iter(value), "")}"')
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _HEAVIEST:
        raise BadFileError(f"the weight of {model!r} must be a number from 0 to {_HEAVIEST}, unquoted")
    return value
