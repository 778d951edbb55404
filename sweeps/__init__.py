"""The bundled sweep files and the published figures."""
