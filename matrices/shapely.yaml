# yaml-language-server: $schema=../docs/matrix.schema.json
# A real slowdown, which passes at every release:
#   bisector bisect --case shapely_equality --symptom slower

packages:
  shapely: ">=2.0,<=2.0.7"

cases:
  shapely_equality:
    description: Comparing two geometries takes several times as long
    link: https://github.com/shapely/shapely/issues/1928
    script: ../repro_cases/shapely_equality.py
