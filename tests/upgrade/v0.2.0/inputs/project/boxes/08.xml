<annotation><filename>08.jpg</filename><size><width>64</width><height>48</height></size>
<object><name>beak</name><bndbox><xmin>10</xmin><ymin>8</ymin><xmax>50</xmax><ymax>40</ymax></bndbox></object>
<object><name>tail</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>33</xmax><ymax>22</ymax></bndbox></object>
</annotation>
