"""The same tickets as Markdown, for a team with no Jira."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.causes import Cause, find_causes, merge_causes, parent_of
from harness.config.settings import JiraConfig
from harness.results.run import Run
from harness.results.ticket_links import TicketLink, save_links
from harness.tickets.content import Content, describe, script_name
from harness.tickets.markup import markdown, summary
from harness.tickets.updates import cap
from harness.util.files import write_text


def contents_of(run: Run, folder: Path, jira: JiraConfig) -> tuple[list[Cause], list[Content]]:
    """The causes that get a ticket, and what each says."""
    found = merge_causes(find_causes(run, folder, existing=jira.existing), {}, {})
    causes = parent_of(found, run) + cap(found, found, jira.max_new, run.stack.backend)
    return causes, describe(causes, run, folder, {}, {}, scripts=jira.attach_scripts)


def write_tickets(run: Run, folder: Path, jira: JiraConfig, *, dry_run: bool) -> list[TicketLink]:
    """Write a Markdown ticket for each cause into the run's folder, and return their links."""
    causes, contents = contents_of(run, folder, jira)
    links = links_of(causes)
    for link in links:
        link.file = f"tickets/{link.cause}.md"
    if dry_run:
        return links
    for file in folder.glob("tickets/reproduce-*.py"):
        file.unlink()
    for link, content in zip(links, contents, strict=True):
        attached = f"\n[Attachment]({link.cause}.txt)\n"
        if content.script:
            write_text(folder / "tickets" / script_name(content.script), content.script)
            attached += f"\n[Script]({script_name(content.script)})\n"
        write_text(folder / link.file, markdown(content.title, content.body) + attached)
        write_text((folder / link.file).with_suffix(".txt"), content.attachment)
    current = {link.cause for link in links}
    for file in folder.glob("tickets/*"):  # a resumed run may have fewer causes
        if re.fullmatch(r"[0-9a-f]{16}\.(md|txt)", file.name) and file.stem not in current:
            file.unlink()
    save_links(links, folder)
    return links


def links_of(causes: Sequence[Cause]) -> list[TicketLink]:
    return [
        TicketLink(cause.key, cause.kind, summary(cause.title), cases=cause.ids) for cause in causes
    ]
