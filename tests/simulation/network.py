"""One process's DynamoDB client, with everything that can go wrong between the call and its answer."""

from contextlib import suppress

from botocore.exceptions import ClientError, ConnectionClosedError, ReadTimeoutError

from sandtimer.local.dynamodb.values import Refused
from tests.simulation.faults import MINUTE, SECOND

READ_TIMEOUT_MS = 3 * SECOND
_WRITES = {"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"}


class Network:
    def __init__(self, world, process):
        self.world, self.process, self.faults, self.rng = world, process, world.faults, world.faults.rng

    def _make_api_call(self, operation, request):
        faults, process = self.faults, self.process
        process.stumble()
        invocation = self.world.invocation
        invocation.requests += 1
        if operation in _WRITES and faults.strikes("late write"):
            self._land_later(operation, request)
            self._go_unanswered(operation)
        if faults.strikes("lost request"):
            self._go_unanswered(operation)
        delay_ms = faults.duration_ms(30, 2500) if faults.strikes("slow call") else self.rng.uniform(0.5, 5)
        # The request is on its way: it arrives even if the process dies or freezes meanwhile.
        self.world.scheduler.sleep_ms(delay_ms)
        answer = refusal = None
        try:
            answer = self._serve(operation, request)
        except ClientError as error:
            refusal = error
            invocation.setbacks += 1
        if faults.strikes("lost DynamoDB answer"):
            if operation in _WRITES and not refusal:
                invocation.unanswered_writes.append(self.world.now_ms())
            self._go_unanswered(operation)
        if process.function == "produce" and operation in _WRITES and faults.strikes("produce cut short"):
            process.alive = False
        process.sleep_ms(self.rng.uniform(0.5, 3))
        process.stumble()
        if refusal:
            raise refusal
        return answer

    def _go_unanswered(self, operation):
        self.world.invocation.setbacks += 1
        manner = self.rng.random()
        self.process.sleep_ms(READ_TIMEOUT_MS if manner < 0.2 else self.rng.uniform(1, 30))
        if manner < 0.2:
            raise ReadTimeoutError(endpoint_url="simulated")
        if manner < 0.6:
            raise ConnectionClosedError(endpoint_url="simulated")
        raise Refused("Internal server error", "InternalServerError").as_client_error(operation, status=500)

    def _land_later(self, operation, request):
        invocation = self.world.invocation

        def land():
            with suppress(ClientError):
                self.world.database._make_api_call(operation, request)
                invocation.unanswered_writes.append(self.world.now_ms())

        delay_ms = self.faults.duration_ms(10, 2 * MINUTE)
        self.world.note_activity_until(self.world.now_ms() + delay_ms)
        self.world.scheduler.after(delay_ms, land)

    def _serve(self, operation, request):
        world, faults = self.world, self.faults
        if faults.strikes("throttling storm"):
            world.storm_until_ms = world.now_ms() + faults.duration_ms(200, 8 * SECOND)
        in_storm = faults.on and world.now_ms() < world.storm_until_ms and self.rng.random() < 0.9
        faults.counts["throttled call"] += in_storm
        if in_storm or faults.strikes("throttled call"):
            raise Refused("Slow down", "ThrottlingException").as_client_error(operation)
        if operation == "Query":
            return self._query(request)
        if operation.startswith("Batch"):
            return self._batch(operation, request)
        return world.database._make_api_call(operation, request)

    def _batch(self, operation, request):
        ((table, asked),) = request["RequestItems"].items()
        reading = operation == "BatchGetItem"
        entries = asked["Keys"] if reading else asked
        # DynamoDB throttles a batch outright rather than leave all of it unprocessed.
        if not 1 < len(entries) <= (100 if reading else 25) or not self.faults.strikes("unprocessed items"):
            return self.world.database._make_api_call(operation, request)
        self.world.invocation.setbacks += 1
        entries, cut = self.rng.sample(entries, len(entries)), self.rng.randrange(1, len(entries))
        done, left = entries[:cut], entries[cut:]
        if not reading:
            self.world.database._make_api_call(operation, {"RequestItems": {table: done}})
            return {"UnprocessedItems": {table: left}}
        answer = self.world.database._make_api_call(operation, {"RequestItems": {table: {**asked, "Keys": done}}})
        left += answer["UnprocessedKeys"].get(table, {}).get("Keys", [])
        return {**answer, "UnprocessedKeys": {table: {**asked, "Keys": left}}}

    def _query(self, request):
        database = self.world.database
        if self.faults.strikes("short page"):
            self.world.invocation.setbacks += 1
            limit = min(request.get("Limit", 1000), self.rng.choice([1, 1, 2, 3, 7]))
            return database._make_api_call("Query", {**request, "Limit": limit})
        if self.faults.strikes("empty page"):
            if last := request.get("ExclusiveStartKey") or self._key_before_the_first(request):
                self.world.invocation.setbacks += 1
                return {"Items": [], "Count": 0, "ScannedCount": 0, "LastEvaluatedKey": last}
            self.faults.counts["empty page"] -= 1
        return database._make_api_call("Query", request)

    def _key_before_the_first(self, request):
        """A key of no item, from which the query goes on to find all that it would have found, if there is one."""

        def first(**start):
            return self.world.database._make_api_call("Query", {**request, "Limit": 1, **start}).get("LastEvaluatedKey")

        if (key := first()) is None:
            return None
        sk = key["sk"]["S"]
        nearby = sk[:-1] + chr(max(1, ord(sk[-1]) - 1)) + "~" if request.get("ScanIndexForward", True) else sk + "!"
        with suppress(ClientError):
            if first(ExclusiveStartKey=(before := {**key, "sk": {"S": nearby}})) == key:
                return before
        return None
