# Laid out as Spark's official image is.
FROM scratch
COPY --from=debian . /
COPY --from=pyspark . /opt/spark
COPY spark-entrypoint.sh /opt/entrypoint.sh
RUN echo 'spark:x:185:185::/tmp:/bin/sh' >/etc/passwd && chmod 1777 /tmp
ENV SPARK_HOME=/opt/spark JAVA_HOME=/usr/lib/jvm/default-java PATH=/opt/spark/bin:/usr/bin
WORKDIR /tmp
USER 185:185
ENTRYPOINT ["bash", "/opt/entrypoint.sh"]
