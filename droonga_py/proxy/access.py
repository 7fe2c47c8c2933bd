"""Who may do what. Every message is checked here, and nowhere else."""

import hmac
from collections.abc import Mapping

from droonga_py.model.address import is_loopback
from droonga_py.model.errors import Forbidden, Unauthorized
from droonga_py.model.messages import Caller, Role
from droonga_py.model.values import Record


class Access:
    def __init__(self, tokens: Mapping[Role, str]) -> None:
        self._tokens = tokens

    @property
    def uses_tokens(self) -> bool:
        return bool(self._tokens)

    def check(self, caller: Caller, needed: Role | None) -> None:
        """With no role `needed`, any will do."""
        if caller.role is not None:
            if needed and caller.role not in (needed, Role.ADMIN):
                raise Forbidden(f"this needs the {needed.value} role")
            return
        if not self._tokens:
            if not is_loopback(caller.host):
                raise Forbidden("this node has no tokens set, so other hosts may only send events")
            return
        offered = (caller.token or "").encode(errors="replace")
        roles = {
            role
            for role, token in self._tokens.items()
            if hmac.compare_digest(token.encode(errors="replace"), offered)
        }
        if not roles:
            raise Unauthorized("the token is wrong" if offered else "this node needs a token")
        if needed and not roles & {needed, Role.ADMIN}:
            raise Forbidden(f"this needs the {needed.value} token")

    def allows(self, caller: Caller, needed: Role) -> bool:
        try:
            self.check(caller, needed)
        except (Forbidden, Unauthorized):
            return False
        return True

    def without_secrets(self, request: Record) -> Record:
        """A message fit to keep: without its token, also one that was put under the wrong key."""
        kept = self._masked({key: value for key, value in request.items() if key != "token"})
        if isinstance(kept.get("body"), dict):
            kept["body"] = self._masked(kept["body"])
        return kept

    def _masked(self, record: Record) -> Record:
        secrets = [form for token in self._tokens.values() for form in (token, f"Bearer {token}")]
        return {key: "(a token)" if value in secrets else value for key, value in record.items()}
