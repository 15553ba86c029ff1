import pytest

from shunter.runtime.errors import FatalError
from shunter.simulation.arrivals import dealt, scaled
from shunter.simulation.setting import Arrival
from shunter.simulation.trace import Row, read_trace


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "trace.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_trace(str(path))

    return read


@pytest.mark.parametrize(
    "content",
    [
        "seconds\n0\n1.5\n62\n",
        "0\r1.5\r62",
        "Arrival time (s),size\r\n62,1\r\n0,1\r\n\r\n,\r\n1.5,1\r\n",
        "\ufeffsep=;\nid;Time\n1;0\n2;1,5\n3;62\n",
        "time\n0\n1,5\n62\n",
        "ms\n0\n1500\n62000\n".encode("utf-16"),
        'offset_ms,note\n0,caf\xe9\n"1,500.0",\n"62,000","two\nlines"\n'.encode("cp1252"),
        "Requests by time\nExported 2024-03-01\n\n# a comment\nt\tuser\n0\ta\n1.5\tb\nt\tuser\n62\tc\n",
        "```csv\nid,seconds\n#1,0\n#2,1.5\n#3,62\n```\n",
        "# seconds\n0\n1.5\n62\n",
        "timestamp\n1700000000000\n1700000001500\n1700000062000\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.9799600,4808,10\n"
        "2023-11-16 18:17:05.4799600,3180,8\n2023-11-16 18:18:05.9799600,110,27\n",
        "timestamp\n2024-03-01T23:59:00Z\n2024-03-02T05:29:01.5+05:30\n2024-03-01T19:00:02-0500\n",
        "date,time\n13/03/2024,11:59:00 PM\n13/03/2024,11:59:01.5 PM\n14/03/2024,12:00:02 AM\n",
        'time\n"Mar 1, 2024 10:00:00"\n01/Mar/2024:10:00:01.500\n1-Mar-24 10:01:02\n',
        "ms\n0\n1500\n62000\n".encode("utf-16-le"),
        "time\n12/03/2024 23:59:00\n12/03/2024 23:59:01.5\n13/03/2024 0:00:02\n",
        "time\n3/12/24 23:59:00\n3/12/24 23:59:01.5\n3/13/24 0:00:02\n",
        "time\n2024年2月29日 23:59:00\n2024年2月29日 23:59:01.5\n2024年3月1日 0:00:02\n",
        "time\n31 mars 2024 10:00:00\n31 de marzo de 2024 10:00:01.5\nSun 31st March 2024 10:01:02\n",
        "time\n01/02/2024 10:00:00\n01/02/2024 10:00:01.5\n01/02/2024 10:01:02\n",
    ],
)
def test_the_same_arrivals_are_read_however_they_were_saved(read, content):
    assert [row.at for row in read(content)] == pytest.approx([0, 1.5, 62], abs=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ": it is empty"),
        ("# note,1\n", ":1: found no heading"),
        (b"PK\x03\x04", ": it is a workbook"),
        ("seconds\n", ":1: there are no arrivals"),
        ("a,b\n1,2\n", ":1: found no heading"),
        ("0,374\n1,396\n", ":1: found no heading"),
        ("time,count\n0,50\n", ':1: it has a column "count"'),
        ("time,Time\n0,5\n", ':1: "time" and "Time" both name times'),
        ("seconds\n1\n\nTotal\n", ':4: "Total" is not a time'),
        ("seconds\n1\n-2\n", ':3: "-2" is negative'),
        ("seconds\n1\n#VALUE!\n", ':3: "#VALUE!" is not a time'),
        ("when,ms\n2024-03-01 10:00:00,35\n", ":2: .* may be the arrival"),
        ("seconds\n1\nnan\n", ':3: "nan" is not a time'),
        ("seconds;id\n1;a\n1,234;b\n", ':3: "1,234" may have a decimal comma or a thousands mark'),
        ("seconds;id\n1.5;a\n2,5;b\n", ':3: "2,5" is not written like the other numbers'),
        ("seconds,workflow\n1,5,a\n", ":2: the row has 3 fields"),
        ("seconds,workflow\n1,a\n2,\n", ":3: the row has no workflow"),
        ('seconds,note\n1,"open\n2,b\n', ":2: a quote is left open"),
        ("time\n2024-03-01 10:00:00\n5\n", ':3: "5" is not written like the first time'),
        ("time\n2024-03-01 10:00\n", ":2: .* has no seconds"),
        ("time\nMar 1 10:00:00\n", ":2: .* has no valid date"),
        ("time\n1 Foo 2024 10:00:00\n", ":2: .* has no valid date"),
        ("time\n13/03/2024 10:00:00\n03/14/2024 10:00:00\n", ":3: .* has no valid date"),
        ("time\n2024-02-30 10:00:00\n", ":2: .* has no valid date"),
        ("time\n01/02/2024 10:00:00\n02/02/2024 10:00:00\n", ":3: .* may have the day or the month first"),
        ("time\n2024-03-01 10:00:00Z\n2024-03-01 10:00:01\n", ":3: .* must both have a time zone"),
        ("time\n23:59:59\n00:00:01\n", ":3: .* on the next day"),
        ("time\n45352.5\n45352.51\n", ":2: .* day numbers"),
        ("time\n1.70000E+09\n", ":2: .* lost its last digits"),
        ("time\n0\n1\n3600000\n", ":4: .* milliseconds"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_line(read, content, message):
    with pytest.raises(FatalError, match=f"trace.csv{message}"):
        read(content)


def test_rows_name_their_workflows_or_are_dealt_out(read):
    rows = read("Workflow,seconds\nsupport,2\nbilling,1\n")
    assert dealt(rows, ["support", "billing"], "t") == [(1, "billing"), (2, "support")]
    with pytest.raises(FatalError, match=r't:2: .*"support"; did you mean "supports"'):
        dealt(rows, ["supports", "billing"], "t")
    assert {a.workflow for a in dealt([Row(0, None, 1)] * 50, ["a", "b"], "t")} == {"a", "b"}


@pytest.mark.parametrize("factor", [0.25, 1, 2.5])
def test_scaling_changes_the_rate_and_keeps_the_length(factor):
    arrivals = scaled([Arrival(n / 10, "a") for n in range(4000)], factor)
    assert len(arrivals) == pytest.approx(4000 * factor, rel=0.1)
    assert arrivals[-1].at == pytest.approx(400, abs=3)


@pytest.mark.parametrize(
    ("last", "note"),
    [("# lost", ":3: passed over as a comment"), ("Total,5", ":3: read as an arrival, though it looks like")],
)
def test_a_comment_or_a_total_gets_a_note(tmp_path, last, note):
    (path := tmp_path / "trace.csv").write_text(f"id,seconds\na,1\n{last}\n")
    read_trace(str(path), (notes := []).append)
    assert note in " ".join(notes)
