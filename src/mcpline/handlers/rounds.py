"""Answers `input_required` results, and issues the request again with the answers.

https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/mrtr
"""

import functools

from ..backoff import delay_after
from ..errors import LimitError, ProtocolError
from ..pipeline import Next, Request, Response
from ..protocol.jsonrpc import Json


class RoundsHandler:
    """Above this handler a result is complete, or is a task."""

    async def __call__(self, request: Request, call_next: Next) -> Response:
        resumed = request.call.resumed
        if resumed is not None and resumed.task_id is None:
            asked = {"inputRequests": resumed.input_requests, "requestState": resumed.request_state}
            return await _rounds(request, call_next, asked, resumed.rounds)
        response = await call_next(request)
        if response.result.get("resultType") == "input_required":
            return await _rounds(request, call_next, response.result, 0)
        return response


async def _rounds(request: Request, send: Next, asked: Json, done: int) -> Response:
    from ..pending import PendingCall
    from ..questions import answer_all, valid_questions

    call = request.call
    params = {
        k: v
        for k, v in (request.params or {}).items()
        if k not in ("inputResponses", "requestState")
    }
    for rounds in range(done, call.settings.max_input_rounds):
        questions, state = valid_questions(asked.get("inputRequests")), asked.get("requestState")
        again = dict(params) if state is None else {**params, "requestState": state}
        if questions:
            pending = functools.partial(
                PendingCall,
                request.method,
                params,
                questions,
                state,
                rounds=rounds,
                idempotent=request.safe,
                unwrap=call.unwrap,
                mirror=dict(call.mirror) if call.mirror else None,
            )
            again["inputResponses"] = await answer_all(call, questions, pending)
        elif state is None:
            raise ProtocolError("The server wants input, but sent neither a question nor a state.")
        elif rounds:  # the server is stalling for time
            await call.clock.sleep(delay_after(rounds - 1, longest=0.25))
        response = await send(request.with_params(again))
        asked = response.result
        if asked.get("resultType") != "input_required":
            return Response(result=asked)
    raise LimitError(
        f"{request.label} asked for input more than {call.settings.max_input_rounds} times.",
        setting="max_input_rounds",
    )
