# Stands in for the official Python image, which is also Debian with the command `python`.
FROM scratch
COPY . /
RUN mkdir -p /usr/local/bin && ln -s /usr/bin/python3 /usr/local/bin/python
ENV PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
