"""What every kind shares. A model here accepts what the API server accepts, and nothing more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    JsonValue,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.config import JsonDict
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError

GROUP = "shunter.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"

ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]
NamespaceName = Annotated[str, Field(max_length=63, pattern=rf"^{_LABEL}$")]
# A ModelBackend of the same namespace, or NAMESPACE/NAME for one that a ModelGrant offers.
BackendName = Annotated[str, Field(max_length=317, pattern=rf"^({_LABEL}/)?{_LABEL}(\.{_LABEL})*$")]
Identifier = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Skill = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Language = Annotated[str, Field(max_length=35, pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8})*$")]
Expression = Annotated[str, Field(min_length=1, max_length=8192)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Verifier = Literal["none", "check", "vote", "agree", "judge", "refine", "debate", "language"]
JsonSchema = dict[str, JsonValue]

# Put it last in `Annotated[int, Field(...), WHOLE]`: the API server reads 3.0 as the integer 3.
WHOLE = BeforeValidator(
    lambda value: int(value) if isinstance(value, float) and value.is_integer() else value
)
# Put it last on a typed map: the API server drops entries that are null.
NO_NULLS = BeforeValidator(
    lambda value: {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value
)
# Give `json_schema_extra=ADDED` to every field that the first release lacks. The API server then stores no
# default for it, since programs of earlier releases refuse an object with a field that they do not know.
# A CEL rule must ask `has()` of such a field.
ADDED_KEYWORD = "x-shunter-added"
ADDED: JsonDict = {ADDED_KEYWORD: True}

TRANSPORT_HEADERS = ("content-length", "transfer-encoding", "connection")


@dataclass(frozen=True)
class Rule:
    """A constraint across fields, written for the API server and for Python side by side."""

    cel: str
    holds: Callable[[Any], bool]
    message: str


@dataclass(frozen=True)
class Unique:
    """Marks a list whose items differ in `key`, or differ outright if there is no key."""

    key: str | None = None

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return AfterValidator(self._check).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        if self.key is None:
            return {**handler(core), "x-kubernetes-list-type": "set"}
        return {**handler(core), "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [self.key]}

    def _check(self, items: Sequence[Any]) -> Sequence[Any]:
        seen = set()
        for index, item in enumerate(items):
            name = item if self.key is None else getattr(item, self.key)
            if name in seen:
                raise PydanticCustomError(
                    "duplicate", '"{name}" appears twice', {"name": name, "index": index}
                )
            seen.add(name)
        return items


class ApiModel(BaseModel):
    """An immutable object with camelCase fields, no unknown fields and no type coercion."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    rules: ClassVar[tuple[Rule, ...]] = ()
    # Fields of which exactly one must be set. CEL cannot see an untyped field, so this becomes `oneOf`.
    exactly_one_of: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """The API server takes a null field as an absent one. An unknown field is unknown even so."""
        if isinstance(data, dict) and None in data.values():
            known = {field.alias for field in cls.model_fields.values()}
            return {key: value for key, value in data.items() if value is not None or key not in known}
        return data

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        choices = self.exactly_one_of
        if choices and sum(getattr(self, name) is not None for name in choices) != 1:
            raise PydanticCustomError("rule", f"set exactly one of {', '.join(map(to_camel, choices))}")
        for rule in self.rules:
            if not rule.holds(self):
                raise PydanticCustomError("rule", rule.message)
        return self

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults, so that a new field changes no existing output."""
        return self.model_dump(mode="json", exclude_defaults=True)


class SecretKeyRef(ApiModel):
    """One key of a Secret in the same namespace."""

    name: ObjectName = Field(description="Name of the Secret.")
    key: str = Field(
        max_length=253, pattern=r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$", description="Key within the Secret."
    )


class SecretHeader(ApiModel):
    """A header whose value comes from a Secret."""

    name: str = Field(max_length=256, pattern=r"^[A-Za-z0-9_-]+$", description="Name of the header.")
    prefix: str = Field(
        "", max_length=64, pattern=r"^[ -~]*$", description='Text before the value, such as `"Bearer "`.'
    )
    secret_key_ref: SecretKeyRef = Field(description="Where the value is.")


class Metadata(ApiModel):
    """The part of an object's metadata that Shunter reads."""

    model_config = ConfigDict(extra="ignore")

    name: ObjectName
    namespace: Annotated[
        str,
        Field(max_length=63, pattern=rf"^{_LABEL}$"),
        BeforeValidator(lambda name: "default" if name == "" else name),
    ] = "default"
    uid: str = ""
    generation: int = 0


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    type: str
    path: str
    wide: bool = False


class Resource(ApiModel):
    """An object as a user wrote it. Its status is the controller's, and is typed by `status_model`."""

    model_config = ConfigDict(extra="ignore")

    kind: ClassVar[str]
    plural: ClassVar[str]
    short_names: ClassVar[tuple[str, ...]]
    columns: ClassVar[tuple[Column, ...]]
    status_model: ClassVar[type[ApiModel]]
    # The reasons that its conditions may give, for its reference page.
    reasons: ClassVar[tuple[str, ...]]

    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace
