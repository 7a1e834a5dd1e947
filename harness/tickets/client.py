"""A Jira client over the `jira` package, whose errors say whether a retry can help."""

import io
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar, cast

import requests
import tenacity
from jira import JIRA, Issue, JIRAError
from urllib3.exceptions import MaxRetryError

from harness.config.settings import JiraConfig
from harness.util.errors import InputError, UnavailableError

T = TypeVar("T")

ATTEMPTS = 5
MAX_WAIT = 60.0
PROPERTY = "jax-harness"

_SCOPED = " For a token with scopes, set jira.url to https://api.atlassian.com/ex/jira/CLOUD_ID."
_FIELDS = "labels,status,resolution,resolutiondate,description,attachment"
# Cloud takes a token with scopes only at https://api.atlassian.com/ex/jira/CLOUD_ID.
_GATEWAY = re.compile(r"/ex/jira/[\w-]+$")


class JiraUnavailableError(UnavailableError):
    """A temporary failure. `wait` is the pause in seconds that Jira asked for."""

    def __init__(self, message: str, *, wait: float = 0.0, unanswered: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.unanswered = unanswered
        """Jira may have the request, and may still be working on it."""


class JiraRefusedError(InputError):
    """A permanent failure. `fields` has Jira's error for each field that it rejected."""

    def __init__(self, message: str, status: int = 0, fields: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.fields = fields or {}


@dataclass(frozen=True)
class Ticket:
    key: str
    labels: list[str]
    status: str
    closed: bool
    resolution: str
    resolved: str
    description: str
    attachments: list[str]
    resource: Issue


def retried(attempt: Callable[[], T], on: type[JiraUnavailableError] = JiraUnavailableError) -> T:
    """Call `attempt`, and retry while it raises `on`. Pauses double, or follow Retry-After."""

    def pause(state: tenacity.RetryCallState) -> float:
        error = cast(JiraUnavailableError, state.outcome and state.outcome.exception())
        return max(error.wait, 0.25 * 2.0**state.attempt_number)

    return tenacity.Retrying(
        sleep=time.sleep,
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, on) and e.wait <= MAX_WAIT),
        wait=pause,
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        reraise=True,
    )(attempt)


class Client:
    """Retries idempotent calls. Other writes are sent once: check Jira before repeating one."""

    def __init__(self, config: JiraConfig) -> None:
        self._config = config
        # Its log can hold whole replies, cookies included.
        logging.getLogger("jira").propagate = False
        self._jira = self._log_in(*_credentials())
        self.cloud = self._jira.deploymentType == "Cloud"
        self.site = self._site()
        """The address that people open, if `url` is only for calls; else ''."""
        if self._lookup("read the project", lambda: self._jira.project(config.project)) is None:
            raise InputError(
                f"{config.url} has no project {config.project} that this token's user may browse. "
                "Check jira.project, and the user's permissions."
            )

    def _site(self) -> str:
        if not _GATEWAY.search(self._config.url):
            return ""
        return str(self._retry("log in", self._jira.server_info).get("baseUrl", "")).rstrip("/")

    def _log_in(self, user: str, token: str) -> JIRA:
        url = self._config.url

        def connect(**auth: Any) -> JIRA:
            options = {"max_retries": 0, "timeout": self._config.timeout, "logging": False, **auth}
            return self._retry("log in", lambda: JIRA(url, **options))

        try:
            try:
                cloud = connect().deploymentType == "Cloud"
            except JiraRefusedError:  # the server hides its type from anonymous users
                cloud = bool(user)
            if cloud and not user:
                raise InputError(f"{url} is Jira Cloud. Set JIRA_USER to the token owner's e-mail.")
            jira = connect(basic_auth=(user, token)) if cloud else connect(token_auth=token)
            # A wrong token can be taken for an anonymous visitor, who finds no tickets.
            self._retry("log in", jira.myself)
        except JiraRefusedError as error:
            if error.status not in (401, 403):
                raise InputError(f"{error} Check that jira.url is Jira's base address.") from None
            names = "JIRA_USER and JIRA_TOKEN" if cloud else "JIRA_TOKEN"
            kind = "an e-mail and its API token" if cloud else "a personal access token"
            hint = _SCOPED if cloud and not _GATEWAY.search(url) else ""
            raise InputError(
                f"{url} refused {names} (HTTP {error.status}). It needs {kind} that is in date."
                + hint
            ) from None
        return jira

    def labelled(self, label: str) -> dict[str, list[str]]:
        """The labels of each issue that has this one, oldest first. Search can lag."""
        return self._search(f'labels = "{label}" ORDER BY created ASC', everything=True)

    def newest(self) -> dict[str, list[str]]:
        """The labels of each of the project's newest issues."""
        return self._search(f'project = "{self._config.project}" ORDER BY created DESC')

    def _search(self, jql: str, *, everything: bool = False) -> dict[str, list[str]]:
        # Only False makes the client follow Cloud's page tokens.
        limit = False if everything else 20
        issues = self._retry(
            "search", lambda: self._jira.search_issues(jql, maxResults=limit, fields="labels")
        )
        return {issue.key: issue.raw["fields"].get("labels") or [] for issue in issues}

    def ticket(self, key: str) -> Ticket | None:
        issue = self._lookup(f"read {key}", lambda: self._jira.issue(key, fields=_FIELDS))
        if issue is None:
            return None
        # Edits go to the address that the reply names, which may be the site's, not the gateway's.
        vars(issue)["self"] = f"{self._config.url}/rest/api/2/issue/{issue.key}"
        fields = issue.raw["fields"]
        status = fields.get("status") or {}
        return Ticket(
            key=issue.key,
            labels=fields.get("labels") or [],
            status=status.get("name", ""),
            closed=status.get("statusCategory", {}).get("key") == "done",
            resolution=(fields.get("resolution") or {}).get("name", ""),
            resolved=fields.get("resolutiondate") or "",
            description=fields.get("description") or "",
            attachments=[item["filename"] for item in fields.get("attachment") or []],
            resource=issue,
        )

    def comments(self, key: str) -> Iterator[str]:
        start, previous = 0, ""
        while True:
            page = self._comments_from(key, start)
            if not page or page[0].id == previous:  # an old server ignores the paging
                return
            yield from (str(comment.raw.get("body", "")) for comment in page)
            start, previous = start + len(page), page[0].id

    def _comments_from(self, key: str, start: int) -> list[Any]:
        return self._retry(f"read {key}", lambda: list(self._jira.comments(key, start_at=start)))

    def transitions(self, key: str) -> list[dict[str, Any]]:
        expand = "transitions.fields"
        return self._retry(f"read {key}", lambda: list(self._jira.transitions(key, expand=expand)))

    def stored(self, key: str) -> Any:
        """The harness's property on an issue, or None."""
        found = self._lookup(f"read {key}", lambda: self._jira.issue_property(key, PROPERTY))
        return found.raw.get("value") if found else None

    def store(self, key: str, value: dict[str, Any]) -> None:
        self._retry(f"edit {key}", lambda: self._jira.add_issue_property(key, PROPERTY, value))

    def describe(self, ticket: Ticket, text: str) -> None:
        """Replace a ticket's description."""
        self._retry(f"edit {ticket.key}", lambda: ticket.resource.update({"description": text}))

    def create(self, fields: dict[str, Any]) -> str:
        issue = self._call("create a ticket", lambda: self._jira.create_issue(fields, False))
        return str(issue.key)

    def comment(self, key: str, body: str) -> None:
        self._call(f"comment on {key}", lambda: self._jira.add_comment(key, body))

    def attach(self, key: str, name: str, text: str) -> None:
        file = cast(io.BufferedReader, io.BytesIO(text.encode()))
        self._call(f"attach a log to {key}", lambda: self._jira.add_attachment(key, file, name))

    def move(self, key: str, transition: str, fields: dict[str, Any]) -> None:
        self._call(f"move {key}", lambda: self._jira.transition_issue(key, transition, fields))

    def link(self, key: str, other: str) -> None:
        """Jira takes a repeated link as a success, so this can be retried."""
        self._retry(f"link {key}", lambda: self._jira.create_issue_link("Relates", key, other))

    def _lookup(self, action: str, call: Callable[[], T]) -> T | None:
        """As `_retry`, but returns None for what is absent or hidden.

        Cloud answers both with HTTP 404. Data Center answers 403 for what is hidden.
        """
        try:
            return self._retry(action, call)
        except JiraRefusedError as error:
            if error.status not in (403, 404):
                raise
            return None

    def _retry(self, action: str, call: Callable[[], T]) -> T:
        return retried(lambda: self._call(action, call))

    def _call(self, action: str, call: Callable[[], T]) -> T:
        """Make one call, and translate its errors. `action` describes it in their messages."""
        # No error is chained: the client's own hold the request, with its token.
        failed = f"Could not {action} at {self._config.url}"
        try:
            return call()
        except JIRAError as error:
            raise _classify(error, failed) from None
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise JiraUnavailableError(f"{failed}: TLS failed.", unanswered=True) from None
            raise InputError(
                f"{failed}: its certificate is not trusted. Name your CA in REQUESTS_CA_BUNDLE."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise JiraRefusedError(f"{failed}: the reply is not Jira's.") from None
        except requests.RequestException as error:
            if error.args and isinstance(error.args[0], MaxRetryError):
                raise JiraUnavailableError(f"{failed}: no connection.") from None
            raise JiraUnavailableError(f"{failed}: no reply.", unanswered=True) from None


def _credentials() -> tuple[str, str]:
    user, token = (os.environ.get(name, "").strip() for name in ("JIRA_USER", "JIRA_TOKEN"))
    if not token:
        raise InputError(
            "JIRA_TOKEN is not set. Set it to a personal access token, or on Jira Cloud to an API "
            "token, with its owner's e-mail in JIRA_USER."
        )
    for name, value in (("JIRA_USER", user), ("JIRA_TOKEN", token)):
        if not re.fullmatch(r"[ -~]*", value):
            raise InputError(f"{name} holds a line break or a non-ASCII character. Copy it again.")
    return user, token


def _classify(error: JIRAError, failed: str) -> JiraUnavailableError | JiraRefusedError:
    status, response = error.status_code or 0, error.response
    if response is None or status < 400:
        return JiraUnavailableError(f"{failed}: the reply made no sense.", unanswered=True)
    if status >= 500 or status in (408, 409, 429):
        wait = _retry_after(response.headers.get("Retry-After", ""))
        asked = f", and Jira asks for a pause of {wait:.0f} s" if wait > MAX_WAIT else ""
        # These two come from a proxy that gave up on Jira.
        unanswered = status in (502, 504)
        return JiraUnavailableError(
            f"{failed}: HTTP {status}{asked}.", wait=wait, unanswered=unanswered
        )
    try:
        reply = response.json()
        fields = dict(reply.get("errors") or {})
        messages = [*(reply.get("errorMessages") or []), *(f"{k}: {v}" for k, v in fields.items())]
    except (ValueError, TypeError, AttributeError):
        fields, messages = {}, []
    text = " ".join([f"{failed} (HTTP {status}).", *(f"{str(s).rstrip('.')}." for s in messages)])
    return JiraRefusedError(text, status, fields)


def _retry_after(header: str) -> float:
    """The seconds to wait, from a Retry-After header that holds a number or a date."""
    if re.fullmatch(r"\d{1,9}(\.\d+)?", header.strip()):
        return float(header)
    try:
        return parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, TypeError):
        return 0.0
