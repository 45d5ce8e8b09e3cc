# conda env create -f environment.yml && conda activate gpulab && gpulab lab
name: gpulab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - anywidget>=0.9.18
  - distributed>=2025.5
  - ipywidgets>=8.1
  - jupyterlab>=4.4
  - matplotlib-base>=3.10
  - numba>=0.62
  - numpy>=2,<2.5
  - pip
  # gpulab itself, with simplejpeg, pyopencl and PoCL, a current numba-cuda and the CUDA 12 toolkit
  - pip:
      - -e .[cu12]
