<annotation><filename>02.jpg</filename><size><width>64</width><height>48</height></size>
<object><name>wing</name><bndbox><xmin>4</xmin><ymin>4</ymin><xmax>30</xmax><ymax>20</ymax></bndbox></object>
<object><name>beak</name><bndbox><xmin>20.6</xmin><ymin>10</ymin><xmax>70</xmax><ymax>47</ymax></bndbox></object>
</annotation>
