"""dcgm-exporter's `-d`: which GPUs and MIG instances to serve. `-s` and `-p` have its form."""

import re
from dataclasses import dataclass

from exporter.model.parts import Part
from exporter.util.errors import ConfigError

_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
NOTHING = "none"
ALL = (range(1 << 62),)


@dataclass(frozen=True, slots=True)
class DeviceSelection:
    """With neither list, each GPU's instances if it has any, and else the GPU."""

    gpus: tuple[range, ...] = ()
    instances: tuple[range, ...] = ()  # as DCGM numbers them: GPU x slots + position

    @classmethod
    def parse(cls, text: str, flag: str = "-d") -> "DeviceSelection":
        if text.strip() == "f":
            return cls()
        chosen: dict[str, tuple[range, ...]] = {}
        try:
            for selector in text.split("+"):
                letter, colon, spans = (part.strip() for part in selector.partition(":"))
                if letter not in ("g", "i") or letter in chosen:
                    raise ValueError("write f alone, or g and i at most once each, as in g:0,2-3+i")
                chosen[letter] = tuple(map(_span, spans.split(","))) if colon else ALL
        except ValueError as error:
            raise ConfigError(f"{flag} {text!r}: {error}") from error
        return cls(chosen.get("g", ()), chosen.get("i", ()))

    @classmethod
    def parse_parts(cls, text: str, flag: str) -> "DeviceSelection":
        """For `-s` and `-p`, which may also choose nothing."""
        return (
            cls((range(0),), (range(0),))
            if text == NOTHING
            else cls.parse(text.strip() or "f", flag)
        )

    def may_need(self, gpu: int) -> bool:
        """Whether to open it at all. Which instances it has is not known before that."""
        return not self.gpus or bool(self.instances) or self.whole(gpu, has_instances=False)

    def whole(self, gpu: int, *, has_instances: bool) -> bool:
        if self.gpus or self.instances:
            return any(gpu in span for span in self.gpus)
        return not has_instances

    def instance(self, number: int) -> bool:
        if self.gpus or self.instances:
            return any(number in span for span in self.instances)
        return True

    def has(self, part: Part) -> bool:
        """For `-s` and `-p`: g chooses switches or CPUs, and i the links or cores of those."""
        chosen = not self.gpus or any(part.number in span for span in self.gpus)
        if part.within is None:
            return chosen and self.whole(part.number, has_instances=False)
        return chosen and self.instance(part.within)


def _span(text: str) -> range:
    if not (parts := _SPAN.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is neither a number nor a range")
    first, last = int(parts[1]), int(parts[2] or parts[1])
    if last < first:
        raise ValueError(f"the range {text!r} runs backwards")
    return range(first, last + 1)
