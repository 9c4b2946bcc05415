"""What one satellite must be sent for a release, and when that should be on board."""

from functools import partial

from upmass.operations.ledger import Ledger
from upmass.operations.runs import Run
from upmass.operations.slot_warnings import how_to_rebook
from upmass.operations.uplink import SECONDS_PER_BYTE, Inventory, Packer, UploadPlan, hash_of
from upmass.tasking import CONTACT_SECONDS, Upload


class Uploads:
    def __init__(
        self,
        ledger: Ledger,
        satellite_id: str,
        listing: list[Upload],
        packer: Packer,
        now: float,
        *,
        capture: bool,
        loader_hash: str | None,
        resend_before: float | None,
    ) -> None:
        self._ledger, self._release, self._resends = ledger, packer.release, resend_before is not None
        self._inventory_of = partial(
            Inventory, ledger, satellite_id, listing, now=now, resend_before=resend_before
        )
        self.inventory = self._inventory_of(packer.release)
        self._plan = partial(packer.plan, self.inventory, capture=capture, loader_hash=loader_hash)
        # If this machine has never deployed to the satellite, send the loader again: it has no record from
        # which to detect that the loader was lost.
        self._use(self._plan(fresh_loader=not any(run.deployed_at for run in ledger.runs(satellite_id))))

    def _use(self, plan: UploadPlan) -> None:
        self.plan = plan
        needed = None if plan.new else [*plan.packs, plan.loader, plan.capture_script]
        self.queued_bytes, queue_end = self.inventory.queue(needed)
        self.end = queue_end + plan.size * SECONDS_PER_BYTE
        """When every upload that the runs need should be on board."""
        self.safe_start = self.end + CONTACT_SECONDS
        """The earliest start that also leaves time for one contact."""

    def has_suspect_program(self, run: Run) -> bool:
        return not self.inventory.unreliable.isdisjoint(slot.program for slot in run.slots)

    def needs_new_window(self, run: Run) -> bool:
        """Whether a booked run must be rebooked, because it may lack files that this deploy cannot resend."""
        is_lacking = run.release != self._release.id and self.inventory.may_lack(run.release)
        return is_lacking or self.has_suspect_program(run)

    def assign_to(self, run: Run) -> None:
        """Set the program and the packs of each of the run's windows that has not been requested yet."""
        for slot in run.slots:
            if not (slot.window_id or slot.in_doubt):
                slot.program = self.plan.capture_script if slot is run.capture else self.plan.loader
                run.awaits = self.plan.packs

    def limit_to_repairs(self, booked: list[Run]) -> list[str]:
        """For a command that books no new run, send only the files that may be lost. Return notes."""
        run = next((run for run in booked if self._resends or self.inventory.needs_repair(run)), None)
        plan, notes = self._plan(), []
        # A run that was booked before upmass was upgraded has the same job in an older release. Repair that
        # release rather than the current one.
        is_earlier = run and run.release != self._release.id
        if run and is_earlier and (earlier := self._ledger.release(run.release)):
            plan = Packer(earlier, self._ledger.file).plan(
                self._inventory_of(earlier), capture=False, loader_hash=hash_of(run.window.program)
            )
        elif run and is_earlier:
            notes.append(f"The board may lack files of {run.run_id}. {how_to_rebook(run)}")
        elif not run and (booked or not self.inventory.may_lack(self._release.id)):
            upgraded = booked and all(run.release != self._release.id for run in booked)
            plan = plan.without_uploads("not needed" if upgraded else "on board")
        self._use(plan)
        return notes
