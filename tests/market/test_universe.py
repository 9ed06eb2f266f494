import pytest
from market.diagnostics import get_faults

from tickercast.errors import TickercastError
from tickercast.market.sources import load_panel

DAYS = ["2020-01-13", "2020-01-14", "2020-01-15"]


def write_volumes(write, volumes):
    rows = [
        f"{t},{day},10,{v}"
        for t, series in volumes.items()
        for day, v in zip(DAYS, series, strict=True)
    ]
    return write("\n".join(["ticker,date,close,volume", *rows]))


def format_membership(**settings):
    panel = load_panel(settings)
    assert not panel.extras
    return "".join("x" if member else "." for member in panel["member"])


def test_a_minimum_price_uses_the_close_as_traded(write):
    header = "date,close,adjusted_close,split_coefficient\n"
    rows = f"{DAYS[0]},8,2,1\n{DAYS[1]},2,2,4\n{DAYS[2]},5,5,1\n"
    assert format_membership(path=write(header + rows), min_price=5) == "x.x"
    unproven = write(header.replace("split_coefficient", "other") + rows)
    with pytest.raises(TickercastError, match=r"data\.as_traded=true"):
        format_membership(path=unproven, min_price=5)
    assert format_membership(path=unproven, min_price=5, as_traded=True) == "x.x"


def test_the_most_liquid_are_those_known_to_be_so(write):
    # B's median volume is 1, 5 and 9 by each day.
    path = write_volumes(write, {"A": [6, 6, 6], "B": [1, 9, 1000]})
    assert format_membership(path=path, most_liquid=1) == "xx." + "..x"
    with pytest.raises(TickercastError, match="needs volumes"):
        format_membership(path=write_volumes(write, {"A": [""] * 3}), most_liquid=1)


def test_membership_spells(write):
    path = write_volumes(write, dict.fromkeys(["A", "BRK-B", "C", "D"], (1, 1, 1)))
    spells = ["D,,", "a,,13/01/2020", "A,15/01/2020,", "BRK.B,02/01/2020,14/01/2020", "Z,,"]
    membership = write("\n".join(["Symbol,Start Date,End Date", *spells]), "members.csv")
    assert format_membership(path=path, membership=membership) == "x.x" + "xx." + "..." + "xxx"
    assert (
        format_membership(path=path, membership=membership, most_liquid=1)
        == "x.x" + ".x." + "..." * 2
    )
    (note,) = get_faults(load_panel({"path": path, "membership": membership}))
    assert (note.kind, note.ticker) == ("members without prices", "Z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,since\nA,2020-01-01", "needs the columns"),
        ("ticker,entry,exit\nA,2020-01-01,2020-02-30", "2020-02-30 is not a date"),
        ("ticker,entry,exit\nQ,2020-01-01,", "none of the tickers A"),
        ("ticker,entry,exit\nA,2021-01-01,", "leave no bar"),
        ("ticker,entry,exit\nA,2020-02-01,2020-01-01", "A exits on 2020-01-01, before it enters"),
    ],
)
def test_mistaken_membership_files(write, text, message):
    with pytest.raises(TickercastError, match=message):
        format_membership(
            path=write_volumes(write, {"A": [1, 1, 1]}), membership=write(text, "members.csv")
        )
