"""What a selector's text tells without running it: which attributes it can see, and what it may cost."""

import re

MOST_COST = 1_000_000
"""The API server admits no expression that could cost more."""

_LITERAL_OR_COMMENT = re.compile(
    r"""//[^\n]*|`[^`]*`|[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^'\n]*'|"[^"\n]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""",
    re.DOTALL,
)
_MAPS = r"device\.(?:attributes|capacity)"
_DOMAIN = rf"{_MAPS}\[(?:\$\d+|device\.driver)\]"
_MEMBER = r"(?:\.\??\w+\b(?!\()|\[\??\$\d+\])"
_LOOPS = frozenset({"all", "exists", "exists_one", "map", "filter", "sortBy"})
_MOST_ATTRIBUTES = 32


class SelectorText:
    def __init__(self, expression: str) -> None:
        self._literals: list[str] = []
        spaced = _LITERAL_OR_COMMENT.sub(self._set_aside, expression)
        self._code = re.sub(r" ?([.,()\[\]]) ?", r"\1", " ".join(spaced.split()))
        """With `$N` for each literal, and no space around punctuation."""

    def with_empty_domains(self) -> str:
        """The expression in a form in which an unknown domain is an empty map, as it is in Kubernetes."""
        code = re.sub(rf"(?<![\w.])({_MAPS})\[([^?\[\]][^\[\]]*)\]", r"dyn(\1[?\2].orValue({}))", self._code)
        return re.sub(r"\$(\d+)", lambda found: self._literals[int(found[1])], code)

    def visible_names(self) -> frozenset[str] | None:
        """Names without their domain, beyond which it reads no attribute or capacity. None if it might read any."""
        if any(re.search(r"""^[rR]|\\|^'''|^\"\"\"""", literal) for literal in self._literals):
            return None
        binding = rf"\bcel\.bind\((\w+),{_DOMAIN},"
        aliases = re.findall(binding, self._code)
        domain = rf"(?<![\w.])(?:{'|'.join([_DOMAIN, *aliases])})"
        rest = re.sub(binding, "(", self._code)
        rest = re.sub(domain + _MEMBER, "#", rest)
        rest = re.sub(rf"(^|[(,&|] ?)\$\d+ in {domain}(?=$|[),]| ?[&|?])", r"\1#", rest)
        rest = re.sub(r"\bdevice\.(?:driver|allowMultipleAllocations)\b", "#", rest)
        if not {"device", *aliases}.isdisjoint(re.findall(r"\w+", rest)):
            return None
        return frozenset(re.findall(r"\w+", self._code)) | {literal[1:-1] for literal in self._literals}

    def cost(self) -> int:
        """Roughly the most operations that one evaluation takes. The library does not count them."""
        tokens = re.findall(r"\$?\w+|\S", self._code)
        doublings = tokens.count("bind") + tokens.count("map") if "+" in tokens or "flatten" in tokens else 0
        if "range" in tokens or tokens.count("replace") > 2 or doublings > 4:
            return MOST_COST
        items = tokens.count(",") + _MOST_ATTRIBUTES
        if "split" in tokens:
            items += sum(map(len, self._literals))
        cost, repeats = 0, [1]
        for previous, token in zip(["", *tokens], tokens, strict=False):
            cost += repeats[-1]
            if token == "(":
                repeats.append(min(repeats[-1] * items, MOST_COST) if previous in _LOOPS else repeats[-1])
            elif token == ")" and len(repeats) > 1:
                repeats.pop()
        return min(cost, MOST_COST)

    def _set_aside(self, found: re.Match[str]) -> str:
        if found[0].startswith("//"):
            return " "
        self._literals.append(found[0])
        return f"${len(self._literals) - 1}"
