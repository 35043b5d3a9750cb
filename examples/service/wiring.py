"""The service's container, configured from the environment."""

from dependency_injector import containers, providers

import mcpline

from .sdks import Hotels, Weather


class Services(containers.DeclarativeContainer):
    config = providers.Configuration()
    weather_mcp = providers.Container(mcpline.Container, config=config.weather)
    hotels_mcp = providers.Container(mcpline.Container, config=config.hotels)
    weather = providers.Singleton(Weather, weather_mcp.client)
    hotels = providers.Singleton(Hotels, hotels_mcp.client)


def from_environment() -> Services:
    services = Services()
    for name in ("weather", "hotels"):
        config, prefix = services.config[name], name.upper()
        config.url.from_env(f"{prefix}_URL", required=True)
        config.auth.from_env(f"{prefix}_TOKEN", default=None)
        config.timeout.from_env(f"{prefix}_TIMEOUT", default=None)
    return services
