"""Not built yet."""


class Watch: ...


def watch() -> Watch:
    raise NotImplementedError
