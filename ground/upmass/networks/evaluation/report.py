"""What `upmass.evaluate` returns."""

from pydantic import BaseModel, Field


class Score(BaseModel):
    """How right one network is, by the labels.

    Attributes:
        value: Its accuracy, mean IoU or AP50, from 0 to 1.
        interval: Where that lies for all such data, with 95% confidence. AP50 has none.
        by_class: The same measure for each class, in the order of `Evaluation.classes`. None where it has no
            value, as for a class that no label has.
        confusion: For each labelled class, how many tiles or pixels got each class. Boxes have none.
    """

    value: float
    interval: tuple[float, float] | None = None
    by_class: list[float | None]
    confusion: list[list[int]] | None = None


class Disagreement(BaseModel):
    """A sample on which the network that flies differs from the original.

    Attributes:
        sample: Its file, or its row in an array.
        summary: What differs.
    """

    sample: str
    summary: str
    pictures: list[tuple[str, str]] = Field(default=[], exclude=True, repr=False)
    """Captions, and images as `data:` addresses."""


class Evaluation(BaseModel):
    """The network that flies, beside its original. Without data, nothing is measured.

    Attributes:
        job: The job's name.
        model: The model's name in it.
        task: `classify`, `segment`, `detect` or `regress`.
        classes: The classes' names, or else their numbers.
        exact: Whether the weights that fly are float32, unchanged.
        samples: How many samples the two were compared on.
        agreement: The share of top classes, the mean IoU of masks or the F1 of boxes, against the original's.
        snr_db: The ratio of the original's output to the error, in decibels.
        interval: Where `agreement`, or else `snr_db`, lies for all such data, with 95% confidence.
        boxes: For a detector: the original's boxes, how many of them were kept, and how many were added.
        measure: What the scores are: `accuracy`, `mean IoU` or `AP50`. None if there were no labels.
        labelled: How many of the samples had labels.
        original: The original's score.
        flown: The score of the network that flies.
        worst: The samples on which the two differ most, worst first.
        notes: What was left out or assumed.
    """

    job: str
    model: str
    task: str | None
    classes: list[str] = []
    exact: bool = False
    samples: int = 0
    agreement: float | None = None
    snr_db: float | None = None
    interval: tuple[float, float] | None = None
    boxes: tuple[int, int, int] | None = None
    measure: str | None = None
    labelled: int = 0
    original: Score | None = None
    flown: Score | None = None
    worst: list[Disagreement] = []
    notes: list[str] = []
