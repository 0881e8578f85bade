"""A generated history: entries with small folders that nobody signed, on any day that a test wants."""

import hashlib
from datetime import UTC, date, datetime, timedelta

from validator.register.chain import Chain
from validator.register.entries import Approval, Entry, Run
from validator.register.grid import grid_of
from validator.register.store import Register
from validator.results.audit import Trace
from validator.results.control_summary import Alarm, ControlSummary, Moment
from validator.results.event import Event, When
from validator.results.model import CLOSED, ModelRecord
from validator.results.record import Decision, Statement

FIRST = date(2025, 1, 1)


def on(number):
    return FIRST + timedelta(days=number)


def model(version="1", product="ER-Net"):
    return ModelRecord.of(CLOSED, product=product, version=version, tasks=["er"])


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Ledger:
    def __init__(self, out):
        self.out, self.chain, self.day = out, Chain(out), 0

    def at(self, day):
        self.day = day
        return self

    @property
    def now(self):
        noon = datetime(FIRST.year, FIRST.month, FIRST.day, 12).astimezone(UTC)
        return noon + timedelta(days=self.day, seconds=len(self.chain.entries))

    def folder(self, entry):
        return self.out / "reports" / entry.record_id

    def _add(self, kind, **content):
        record_id = f"{kind}-{len(self.chain.entries)}"
        folder, page = self.out / "reports" / record_id, record_id.encode()
        sums = f"{sha256(page)}  report.html\n".encode()
        folder.mkdir(parents=True)
        for name, written in {"report.html": page, "SHA256SUMS": sums, "SHA256SUMS.p7s": b""}.items():
            (folder / name).write_bytes(written)
        heading = {"time": self.now, "created": self.now, "seal": sha256(sums), "signature": sha256(b""), "secret": "s"}
        self.chain.append(Entry(kind=kind, record_id=record_id, **heading, **content))
        return self.chain.entries[-1]

    def report(self, verdict="pass", *, scanned=None, of=None, tasks=None, kind="report", results=None, **run):
        """`scanned` is the day of the first scan, or a report whose scans are run again."""
        first = When(day=on(self.day if scanned is None or isinstance(scanned, Entry) else scanned), entered=self.now)
        again = scanned.run.trace.scanned_from["new"] if isinstance(scanned, Entry) else first
        tasks = tasks or {"er": verdict}
        trace = Trace(
            tasks=tuple(tasks), cases=(), scanned=(), scanned_from={"old": first, "new": again}, results=results or {}
        )
        verdicts = {"old": {"": None}, "new": {"": verdict, **tasks}}
        stated = {"reference": "old", "verdicts": verdicts, "interval_days": 30, "verifiable": True, **run}
        run = Run(profile_name="p", profile_sha256="", encoder=None, trace=trace, thresholds={"er": (0.4,)}, **stated)
        scanners = {"new": verdict} if run.verifies else {"old": "reference", "new": verdict}
        return self._add(kind, models=(of or model(),), verdict=verdict, scanners=scanners, run=run)

    def verification(self, report, verdict="pass", **more):
        return self.report(verdict, kind="verification", verifies=report.record_id, **more)

    def controls(self, in_control=True, of=None):
        visit = Moment(date=on(self.day))
        alarms = () if in_control else (Alarm(first=visit, last=visit, anchored=True),)
        summary = ControlSummary(latest=visit, last_good=visit if in_control else None, anchored=True, alarms=alarms)
        verdict = "in_control" if in_control else "out_of_control"
        content = {"verdict": verdict, "scanners": {"new": verdict}, "controls": {"new": summary}}
        return self._add("qc", models=(of or model(),), **content)

    def event(self, kind, day=None, scanner="new", reason="Generated", **more):
        event = Event(kind=kind, scanner=scanner, date=on(self.day if day is None else day), reason=reason, **more)
        return self._add("event", event=event, verdict=kind)

    def decide(self, record, decision="accept", scanner="new", task=None, comment=None, subgroup=None):
        verdict = record.run.verdicts[scanner].get(task or "") if record.run else record.verdict
        said = Decision(scanner=scanner, task=task, decision=decision, verdict=verdict, subgroup=subgroup)
        statement, content = Statement(decisions=(said,), comment=comment), f"{record.record_id} signed".encode()
        (self.folder(record) / "report.approved-1.pdf").write_bytes(content)
        approval = Approval(file="report.approved-1.pdf", role="Approval", signer="Director", statement=statement)
        heading = {"time": self.now, "created": self.now, "seal": sha256(content), "models": record.models}
        self.chain.append(Entry(kind="approval", record_id=record.record_id, approval=approval, **heading))
        return record

    def accepted(self, *arguments, **more):
        return self.decide(self.report(*arguments, **more))

    def register(self):
        self.chain.write()
        return Register(self.out)

    def cell(self, day=None, version="1", scanner="new"):
        cells = grid_of(self.register(), on(self.day if day is None else day)).cells
        return next(cell for cell in cells if (cell.version, cell.scanner) == (version, scanner))

    def status(self, *arguments, **which):
        return self.cell(*arguments, **which).status
