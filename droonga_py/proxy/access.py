"""Who may do what. Every message is checked here, and nowhere else."""

import hmac
from collections.abc import Mapping

from droonga_py.model.address import is_loopback
from droonga_py.model.errors import Forbidden, Unauthorized
from droonga_py.model.messages import Caller, Role


class Access:
    def __init__(self, tokens: Mapping[Role, str]) -> None:
        self._tokens = tokens

    @property
    def uses_tokens(self) -> bool:
        return bool(self._tokens)

    def check(self, caller: Caller, needed: Role) -> None:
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
        if not roles & {needed, Role.ADMIN}:
            raise Forbidden(f"this needs the {needed.value} token")
