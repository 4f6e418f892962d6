"""The settings that shape a dataset, and the options that say where and how it is made."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

from ds2dspy.config import Config
from ds2dspy.language import known_language
from ds2dspy.request_fields import RequestFields
from ds2dspy.specs import Specified

LOCAL = "local:"
DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM3-3B"
DEFAULT_ROWS, MAX_ROWS = 100, 10_000_000


class Settings(Config):
    """With the task, the prompts, the corpus and the store, these fix every byte of a dataset."""

    votes: int = Field(default=2, ge=1, le=100, description="N, the samples that vote on a question")
    tau: float = Field(default=0.6, ge=0, le=1, description="the share of N that must agree")
    depth: int = Field(default=2, ge=0, le=20, description="rounds of keyword expansion")
    seed: int = Field(default=0, ge=-(2**63), lt=2**63, description="another seed gives another dataset")
    temperature: float = Field(default=0.7, ge=0, le=2, description="of every call")
    max_tokens: int = Field(default=1024, ge=1, le=1_000_000, description="the longest reply")
    sample_size: int = Field(default=10, ge=1, le=100, description="keywords shown to, and asked of, one call")
    passages: int = Field(default=5, ge=0, le=50, description="passages for one query")
    pair_share: float = Field(default=0.2, ge=0, le=1, description="the share of questions on a pair of keywords")
    bloom: bool = Field(default=True, description="ask for questions at Bloom levels")
    balance: bool = Field(default=True, description="keep an answer's place and length from being a cue")
    key: bool = Field(default=True, description="have the writer give an answer, which the vote must reach")
    check: bool = Field(default=True, description="check each question for flaws before the vote")
    variety: bool = Field(default=True, description="suit keywords to the format, pair related ones, add scenes")
    draw_all: bool = Field(default=False, description="draw all N samples even when the vote is settled")
    keep_reasoning: bool = Field(default=False, description="give each row the solver's trace, as `reasoning`")
    responses: int = Field(default=1, ge=1, le=100, description="the most rows for a question, each another response")


def _as_list(value: Any) -> Any:
    sources = value if isinstance(value, list | tuple) else [value]
    for one in sources:
        if not isinstance(one, str | Path):
            raise ValueError(
                f"give names or paths, as open_corpus and load_benchmark take them, not a {type(one).__name__}."
            )
    return list(map(str, sources))


def _model(value: Any) -> Any:
    import dspy

    if value == "" or not isinstance(value, str | dspy.BaseLM | None):
        raise ValueError("give a model's name, or a dspy.LM.")
    return value


def _file(value: Any) -> Any:
    if value == "" or not isinstance(value, str | Path | None):
        raise ValueError("give the path of a file.")
    return value and str(value)


AnyFile = Annotated[str | None, BeforeValidator(_file)]
AnyModel = Annotated[Any, BeforeValidator(_model)]
Sources = Annotated[list[str], BeforeValidator(_as_list)]
Price = tuple[NonNegativeFloat, NonNegativeFloat]


class Options(Settings, Specified):
    """Everything that `generate` takes besides the task, the rows and the folder."""

    model: str = Field(default=DEFAULT_MODEL, min_length=1)
    base_url: str | None = None
    request: RequestFields = Field(default_factory=dict)
    solver: AnyModel = None
    solver_base_url: str | None = None
    solver_price: Price | None = None
    solver_request: RequestFields = Field(default_factory=dict)
    checker: AnyModel = None
    checker_base_url: str | None = None
    checker_price: Price | None = None
    checker_request: RequestFields = Field(default_factory=dict)
    language: Annotated[str, AfterValidator(known_language)] | None = None
    keywords: AnyFile = Field(default=None, description="your seed keywords: one a line, or a table")
    examples: AnyFile = Field(default=None, description="questions whose kind, style and difficulty the writer follows")
    questions: AnyFile = Field(default=None, description="ready questions, to be answered as they are")
    documents: Sources = Field(default_factory=list, description="files or folders whose content the rows teach")
    corpus: Sources = Field(default_factory=list)
    exclude: Sources = Field(default_factory=list)
    program: Path | None = None
    fresh: bool = Field(default=False, description="take nothing from the folder but its replies and your decisions")
    concurrency: int | None = Field(default=None, ge=1, le=4096)
    timeout: float | None = Field(default=None, gt=0)
    price: Price | None = None
    max_calls: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0)
    batch: bool = Field(default=False, description="use the provider's batch API: half the price, but hours or days")
    batch_deployment: list[Annotated[str, Field(pattern="^[^=]+=[^=]+$")]] = Field(
        default_factory=list, description="Azure: the batch deployment that stands beside a live one"
    )
    cancel_jobs: bool = Field(default=False, description="cancel the folder's batch jobs, keep their replies, and stop")

    def over(self, base: Settings) -> Settings:
        """`base` with the settings that were given here."""
        return base.changed(**{name: value for name, value in self.given().items() if name in Settings.model_fields})
