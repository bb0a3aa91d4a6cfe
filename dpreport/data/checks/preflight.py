"""The checks that refuse a table which a release would misread or leak, before anything is spent.

They see the true rows, so they speak to the steward alone and shape nothing that leaves.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from dpreport.data.checks.inspection import Inspection
from dpreport.data.checks.people import person_faults
from dpreport.data.checks.provenance import book_faults
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.sql.counting import repetitive, sampled_tallies, tallies
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.errors import InputError
from dpreport.notes import Note


def preflight(
    declared: DeclaredTable, names: Collection[str], *, allow_undeclared: bool = False
) -> list[Note]:
    """Refuse to spend on these columns unless a release would read them as the table means them.

    The columns are counted in full, with any others that cost little in the same pass. Of the rest,
    a sample shows the non-data rows. Returns what the steward should know before going on.
    """
    table = replace(declared.table, capped=False)
    used = sorted({table.source.column(x, f"attributes.{x}") for x in names})
    inspection = Inspection(table, used)
    others = [i for i in table.columns if i not in used]
    cheap = repetitive(table, others)[: -len(used) % GROUPED_AT_ONCE]
    sampled = sampled_tallies(
        table, [i for i in others if i not in cheap], inspection.non_data_rows.test
    )
    found = chain(sampled, tallies(table, sorted([*used, *cheap])))
    try:
        for _ in inspection.read(found):
            pass
        inspection.refuse()
        if inspection.misread:
            raise InputError("\n".join(inspection.misread))
        for leak in chain(person_faults(table, inspection.counted), book_faults(table, names)):
            raise InputError(leak)
        _check_named(table)
        if inspection.outside and not allow_undeclared:
            raise InputError(" ".join(inspection.outside))
    except InputError as error:
        raise InputError(f"{error} Nothing was spent.") from None
    return table.contributions.loss if table.contributions else []


def _check_named(table: Table) -> None:
    if table.person is None or table.config.data.drop_unnamed:
        return
    if rows := table.size(f"{table.complete} WHERE {table.is_missing(table.person)}"):
        raise InputError(Note("reading.unnamed", person=table.config.data.person, rows=rows))
