"""Where the local server keeps its two tables: in SQLite, or in a DynamoDB that somebody else runs."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from sandtimer.errors import Unavailable
from sandtimer.local.dynamodb.database import Database
from sandtimer.runtime import Runtime
from sandtimer.store.connection import DynamoDBClient, make_client
from sandtimer.store.schema import Item
from sandtimer.store.table import Table

TABLE_NAME = "sandtimer"
_CLOCK_AHEAD = "clock_ahead_ms"


class Storage:
    """With neither a folder nor an endpoint, the tables are in memory. Missing ones are created."""

    def __init__(self, folder: Path | None, endpoint: str | None) -> None:
        self.remote = endpoint is not None
        self._database = None if self.remote else Database(folder)
        try:
            # A local DynamoDB accepts any signature, so sign with dummy keys and never read the user's real ones.
            self._client: DynamoDBClient = self._database or make_client(
                endpoint_url=endpoint, region_name="us-east-1", aws_access_key_id="local", aws_secret_access_key="local"
            )
            self.queue_table(Runtime()).create_if_missing()
            self.kafka_table(Runtime()).create_if_missing()
        except (BotoCoreError, ClientError, ValueError) as error:
            detail = f"cannot use the DynamoDB at {endpoint} ({error}): start it, or give its http:// URL"
            raise Unavailable(detail) from error

    def queue_table(self, runtime: Runtime) -> Table:
        return Table(TABLE_NAME, runtime, self._client)

    def kafka_table(self, runtime: Runtime) -> Table:
        return Table("sandtimer-kafka", runtime, self._client, model=Item)

    def committing_once(self) -> AbstractContextManager[None]:
        return self._database.committing_once() if self._database else nullcontext()

    def remove_expired(self, now_ms: int) -> None:
        if self._database:
            self._database.remove_expired(now_ms)

    def clock_ahead_ms(self) -> int:
        """It is kept with the data, whose times would lie in the future if the clock went back at a restart."""
        return self._database.setting(_CLOCK_AHEAD) if self._database else 0

    def note_clock_ahead(self, ahead_ms: int) -> None:
        if self._database:
            self._database.set_setting(_CLOCK_AHEAD, ahead_ms)

    def close(self) -> None:
        if self._database:
            self._database.close()
