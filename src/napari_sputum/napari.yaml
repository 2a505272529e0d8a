name: napari-sputum
display_name: napari-sputum
visibility: public
categories: [Annotation, Measurement, Segmentation]
contributions:
  commands:
    - id: napari-sputum.dock
      title: Sputum cytology
      python_name: napari_sputum.gui.dock:SputumDock
    - id: napari-sputum.detection
      title: Detection
      python_name: napari_sputum.gui.dock:DetectionDock
    - id: napari-sputum.segmentation
      title: Segmentation
      python_name: napari_sputum.gui.dock:SegmentationDock
    - id: napari-sputum.features
      title: Features
      python_name: napari_sputum.gui.dock:FeaturesDock
    - id: napari-sputum.classification
      title: Classification
      python_name: napari_sputum.gui.dock:ClassificationDock
    - id: napari-sputum.synthetic
      title: Open the synthetic sample
      python_name: napari_sputum.gui.samples:synthetic
    - id: napari-sputum.carcinoma
      title: Open the carcinoma sample
      python_name: napari_sputum.gui.samples:carcinoma
    - id: napari-sputum.negative
      title: Open the negative sample
      python_name: napari_sputum.gui.samples:negative
    - id: napari-sputum.read
      title: Open slides, projects and labels
      python_name: napari_sputum.gui.file_menu:find_reader
    - id: napari-sputum.write_file
      title: Export cells to a file
      python_name: napari_sputum.gui.file_menu:write_file
    - id: napari-sputum.write_folder
      title: Export cells to a folder
      python_name: napari_sputum.gui.file_menu:write_folder
  widgets:
    - command: napari-sputum.dock
      display_name: Sputum cytology
    - command: napari-sputum.detection
      display_name: Detection
    - command: napari-sputum.segmentation
      display_name: Segmentation
    - command: napari-sputum.features
      display_name: Features
    - command: napari-sputum.classification
      display_name: Classification
  menus:
    napari/layers/segment:
      - command: napari-sputum.detection
      - command: napari-sputum.segmentation
    napari/layers/measure:
      - command: napari-sputum.features
    napari/layers/classify:
      - command: napari-sputum.classification
  sample_data:
    - key: synthetic
      display_name: Synthetic Pap-like field
      command: napari-sputum.synthetic
    - key: carcinoma
      display_name: Cervical smear with carcinoma (CRIC, 2 MB download)
      command: napari-sputum.carcinoma
    - key: negative
      display_name: Negative cervical smear (CRIC, 2 MB download)
      command: napari-sputum.negative
  readers:
    - command: napari-sputum.read
      accepts_directories: true
      filename_patterns:
        ["*.geojson", "*.cells.tif", "*.nuclei.tif", "*.cells.png", "*.nuclei.png", "*.ome.tif",
         "*.ome.tiff", "*.zarr", "*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.vms", "*.vmu", "*.bif",
         "*.czi", "*.svslide"]
  writers:
    - command: napari-sputum.write_file
      display_name: Cells, in the format of the extension
      layer_types: [labels]
      filename_extensions: [.geojson, .csv, .tif, .png, .zip, .json, .html]
    - command: napari-sputum.write_file
      display_name: Cells, in the format of the extension
      layer_types: [shapes]
      filename_extensions: [.geojson, .csv, .tif, .png, .zip, .json, .html]
    - command: napari-sputum.write_folder
      display_name: Folder with every export
      layer_types: [labels]
      filename_extensions: [.sputum]
