"""moto's DynamoDB, as an implementation that owes nothing to ours."""

from tests.support.moto_dynamodb.client import moto_client

__all__ = ["moto_client"]
