"""Events and queries from small vocabularies, so that they meet often."""

from hypothesis import strategies as st

from tests.queries.model import Event

HOUR = 3600 * 10**9
START = 1_796_083_200 * 10**9

KEYS = ["message", "msg", "a", "b", "a.b", "user", "A"]
NAMES = [*KEYS, "a.a", "a.b.a", "b.user", "_tag", "absent"]
STRINGS = [
    *("", "reset", "Connection RESET by peer", "connection, then reset", "re_set", "preset 7"),
    *("Straße", "STRASSE", "ΟΔΟΣ", "日本語のログ", "本日 error", "a\nb", "true", "null", "app.web"),
    *("7", "007", "7.0", "-1.5", "1e3", "200", "18446744073709551615", " 7", "1e999"),
    *("日、本", "日 本 RE\u017fET", "\u26a0\ufe0freset"),
]
NUMBERS = [
    0,
    7,
    -7,
    200,
    1000,
    7.0,
    -1.5,
    0.25,
    -0.0,
    2**53 + 1,
    float(2**53),
    2**63 - 1,
    2**64 - 1,
]
TERMS = [
    *("reset", "RESET", "connection reset", "reset connection", "re*", "*set", "*ese*", "re-s*"),
    *("strasse", "οδος", "日本", "本語の", "ログ", "error", "peer", "7", "7.0", "007", "200", "2*"),
    *("-1.5", "1000", "true", "null", "a b", "app.web", "app.*", "9007199254740993", "set"),
    *("日 本", "日 error", "*.5", "*n*", "tr*"),
]

scalars = st.sampled_from([*STRINGS, *NUMBERS, True, False, None, float("nan"), float("inf")])
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=5,
)
records = st.dictionaries(st.sampled_from(KEYS), scalars | values, max_size=5)
times = st.integers(0, 24).map(lambda step: START + step * HOUR // 4)
events = st.builds(Event, times, st.sampled_from(["app.web", "app.db"]), records)

names = st.sampled_from(NAMES)
any_names = names | st.just("*")
bounds = st.none() | st.sampled_from(NUMBERS)
terms = st.one_of(
    st.tuples(st.just("words"), st.sampled_from(TERMS)),
    st.tuples(st.just("value"), any_names, st.sampled_from(TERMS + STRINGS)),
    st.tuples(st.just("value"), st.just("user"), st.sampled_from(["7", "200", "7.0", "reset"])),
    st.tuples(st.just("present"), names),
    st.tuples(st.just("regex"), any_names, st.sampled_from(["^re", "[0-9]{3}", "t$|^-", "本"])),
    st.tuples(st.just("range"), any_names, bounds, bounds, st.booleans(), st.booleans()),
    st.just(("all",)),
)
queries = st.recursive(
    terms,
    lambda inner: (
        st.tuples(st.sampled_from(["and", "or"]), inner, inner) | st.tuples(st.just("not"), inner)
    ),
    max_leaves=4,
)
periods = st.just((None, None)) | st.tuples(st.none() | times, st.none() | times)
