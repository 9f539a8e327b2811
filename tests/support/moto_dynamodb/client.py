"""moto's DynamoDB inside this process: no socket, no credentials and nothing shared between two of them."""

import threading
from typing import Any

from botocore import xform_name
from botocore.exceptions import ClientError
from moto.core.exceptions import JsonRESTError
from moto.dynamodb.exceptions import MockValidationException
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import Item
from moto.dynamodb.responses import DynamoHandler

from sandtimer.store.connection import DynamoDBClient
from tests.support.moto_dynamodb.sorted_table import SortedBackend

_WRITE_BATCH = 25


def moto_client() -> DynamoDBClient:
    """A client of a new, empty DynamoDB that lives as long as the client does."""
    return _MotoDynamoDB()


class _Handler(DynamoHandler):
    """moto's checks and operations, on a backend of our own in place of its global one."""

    def __init__(self) -> None:
        super().__init__()
        self._backend = SortedBackend("us-east-1", "000000000000")

    @property
    def dynamodb_backend(self) -> DynamoDBBackend:
        return self._backend

    def batch_write_item(self) -> Any:
        if sum(map(len, self.body["RequestItems"].values())) > _WRITE_BATCH:
            raise MockValidationException("Too many items requested for the BatchWriteItem call")
        return super().batch_write_item()


class _MotoDynamoDB:
    """Hands parameters straight to moto. Signing, encoding and parsing would cost several times the work itself."""

    def __init__(self) -> None:
        self._handler = _Handler()
        # moto checks a condition and writes in two steps, so two callers could both win.
        self._one_at_a_time = threading.Lock()

    def _make_api_call(self, operation_name: str, api_params: dict[str, Any], /) -> dict[str, Any]:
        with self._one_at_a_time:
            self._handler.body = api_params
            try:
                answer: dict[str, Any] = getattr(self._handler, xform_name(operation_name))().result
            except JsonRESTError as error:
                problem = {"Code": error.error_type.rpartition("#")[2], "Message": error.message}
                response = {"Error": problem, "ResponseMetadata": {"HTTPStatusCode": 400}}
                raise ClientError(response, operation_name) from None
            finally:
                # For its dashboard, moto holds on to every item that it ever made or copied.
                Item.instances_tracked.clear()  # type: ignore[attr-defined]
        return answer
