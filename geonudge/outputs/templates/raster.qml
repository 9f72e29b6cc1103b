<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1"
        classificationMin="{{ scale.values[0] }}" classificationMax="{{ scale.values[-1] }}">
      <rasterTransparency>
        {% if scale.clear_zero %}
        <singleValuePixelList>
          <pixelListEntry min="0" max="0" percentTransparent="100"/>
        </singleValuePixelList>
        {% endif %}
      </rasterTransparency>
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0"
            minimumValue="{{ scale.values[0] }}" maximumValue="{{ scale.values[-1] }}">
          {% for value in scale.values %}
          <item value="{{ value }}" color="{{ scale.colours[loop.index0] }}" alpha="255"
              label="{{ value | number }} ({{ layer.units }})"/>
          {% endfor %}
          <rampLegendSettings useContinuousLegend="0"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
