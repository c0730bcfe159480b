"""`boxes`: VOC, COCO, YOLO and table annotations, read into one table and paired with their images."""
