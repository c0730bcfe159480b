<annotation><filename>05.jpg</filename><size><width>64</width><height>48</height></size>
<object><name>wing</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>16</xmax><ymax>40</ymax></bndbox></object>
<object><name>tail</name><bndbox><xmin>9</xmin><ymin>9</ymin><xmax>9</xmax><ymax>30</ymax></bndbox></object>
</annotation>
