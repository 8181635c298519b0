"""A request that the server won't carry out."""

from http import HTTPStatus


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status
