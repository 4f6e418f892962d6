"""The choice in plain words."""

from ds2dspy.evaluate.stats import Interval
from ds2dspy.optimize.compile.choice import FLOOR, Choice, Finalist
from ds2dspy.optimize.compile.gain import CONFIDENCE
from ds2dspy.optimize.compile.space import Space, in_words


def verdict(choice: Choice, space: Space, items: int, margin: float) -> str:
    name = "the paper's setting" if space.is_papers else "the starting setting"
    paper, allowed = f"{name} ({in_words(space.paper)})", f"{margin * 100:g} points"
    if choice.paper_failed:
        return (
            f"Chose {in_words(choice.point)}, the search's best, without confirming it: {paper} failed, so there was "
            f"nothing to compare it with. {choice.paper_failed}"
        )
    if (won := choice.winner) and won.gain:
        claim = f"better than {paper}"
        if won.claim == "cheaper":
            claim = f"cheaper than {paper}, and no worse within {allowed}"
        return f"Chose {in_words(won.point)}: it is {claim}. It {_measured(won, won.gain, items)}."
    scored = [(finalist, finalist.gain) for finalist in choice.finalists if finalist.gain]
    if not scored:
        return f"Kept {paper}: no other setting was scored."
    closest, gain = max(scored, key=lambda pair: (pair[0].draws, pair[1].low + margin * (pair[0].claim == "cheaper")))
    text = (
        f"Kept {paper}: no other was shown to be better, or cheaper and no worse within {allowed}. "
        f"The closest ({in_words(closest.point)}) {_measured(closest, gain, items)}."
    )
    if max(finalist.search_score for finalist in choice.finalists) < FLOOR:
        text += " The student gets almost nothing right, so it can't tell settings apart. Use a stronger one."
    elif (gain.high - gain.low) / 2 > margin:
        text += f" The dev set is too small to tell differences of {allowed}. More items would narrow the interval"
        text += ", as would more --draws or --trial-rows." if closest.draws > 1 else "."
    return text


def _measured(finalist: Finalist, gain: Interval, items: int) -> str:
    rows = f"{finalist.draws} fresh draws of rows" if finalist.draws > 1 else "one draw of rows"
    return (
        f"gained {gain.value * 100:+.1f} points ({CONFIDENCE:.0%} interval {gain.low * 100:+.1f} to "
        f"{gain.high * 100:+.1f}) on {items:,} unseen items and {rows}, at {finalist.cost_ratio:.2f} times the calls "
        "for a row"
    )
