"""Debian's Chromium, with no window."""


def chromium() -> list[str]:
    # Its sandbox refuses to run as root, and no page here may reach the network.
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    return ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", *offline]
