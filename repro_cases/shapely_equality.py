"""Count the plots of land that were surveyed twice. `==` on geometries slows down in 2.0.2."""

from shapely.geometry import Polygon

plots = [Polygon([(n % 70, 0), (n % 70 + 2, 0), (n % 70 + 1, 1 + n % 7)]) for n in range(110)]
print(sum(plot == other for plot in plots for other in plots) - len(plots))
